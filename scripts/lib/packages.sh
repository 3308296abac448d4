# shellcheck shell=bash
# The Debian packages that each job needs, and how to install those that are missing. "a|b" is met by either.

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

has_apt() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }

is_installed() {
  local alternatives
  IFS='|' read -ra alternatives <<<"$1"
  [[ $(dpkg-query --show --showformat='<${db:Status-Status}>' "${alternatives[@]}" 2>/dev/null) == *'<installed>'* ]]
}

# Scripts may run at once. The lock is on this file, and lasts to the end of the calling subshell.
wait_for_other_installs() { exec 8<"${BASH_SOURCE[0]}" && flock 8; }

install_missing() (
  if ! has_apt; then
    echo "This is not Debian or Ubuntu, so the equivalents of these must be installed already: $*" >&2
    return
  fi
  # One query settles the usual case, in which everything is there under its first name.
  local installed requirement missing=()
  installed=$(dpkg-query --show --showformat='<${Package} ${db:Status-Status}>' "${@%%|*}" 2>/dev/null) || true
  for requirement; do
    [[ $installed == *"<${requirement%%|*} installed>"* ]] || is_installed "$requirement" || missing+=("$requirement")
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)) && ! command -v sudo >/dev/null; then
    echo "These packages are missing, and installing them needs root or sudo: ${missing[*]}" >&2
    return 1
  fi
  wait_for_other_installs
  echo "Installing ${missing[*]}" >&2
  # An unrelated source that cannot be reached fails the update, but need not stop the installation.
  as_root apt-get update -qq </dev/null >&2 || true
  as_root env DEBIAN_FRONTEND=noninteractive apt-get satisfy -q --yes --no-install-recommends \
    -o DPkg::Lock::Timeout=600 "${missing[@]}" </dev/null >&2 8<&-
)

install_npm_packages() ( # FOLDER
  cd "$1" || exit
  cmp -s package-lock.json node_modules/.installed-lock && exit
  command -v npm >/dev/null || install_missing npm
  wait_for_other_installs
  cmp -s package-lock.json node_modules/.installed-lock && exit
  npm ci --silent --no-audit --no-fund --ignore-scripts >&2 && cp package-lock.json node_modules/.installed-lock
)

# Unpacks some of a package's files into FOLDER, without its dependencies and without running its scripts.
unpack_package() ( # PACKAGE FOLDER TAR_ARGUMENT...
  local download
  download=$(mktemp -d) && cd "$download" || exit
  trap 'rm -r "$download"' EXIT
  ((EUID != 0)) || chown _apt . # Under root, apt downloads as its own user.
  { apt-get download -qq "$1" || { as_root apt-get update -qq && apt-get download -qq "$1"; }; } </dev/null >&2 || exit
  mkdir -p "$2" && dpkg-deb --fsys-tarfile ./*.deb | tar --extract --directory "$2" "${@:3}"
)

# Prints its path. Installing Debian's package would also start a Prometheus server.
find_promtool() {
  command -v promtool && return
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/sandfleet/promtool
  [[ -x $folder/promtool ]] || unpack_package prometheus "$folder" --strip-components=3 ./usr/bin/promtool || return
  echo "$folder/promtool"
}

# Prints the folder of PostgreSQL's server programs. Installing Debian's package would also start a server.
find_postgres() {
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/sandfleet/postgres version
  version=$(psql --version | awk '{ print int($3) }') || return
  local programs=$folder/usr/lib/postgresql/$version/bin
  [[ -x $programs/postgres ]] || unpack_package "postgresql-$version" "$folder" || return
  echo "$programs"
}

# Only a worker with root can use CRIU.
find_criu() {
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/sandfleet/criu
  ((EUID == 0)) || return
  [[ -x $folder/criu ]] || (wait_for_other_installs && "${BASH_SOURCE[0]%/*}/../install-criu" "$folder") || return
  echo "$folder/criu"
}

# valijson is only headers, but Debian's package depends on every JSON library that it can work with, Qt among them.
unpack_valijson() ( # FOLDER
  if [[ -d $1 ]] || ! has_apt || is_installed libvalijson-dev; then exit 0; fi
  wait_for_other_installs
  [[ ! -d $1 ]] || exit 0
  echo "Unpacking the headers of libvalijson-dev in $1" >&2
  unpack_package libvalijson-dev "$1.part" --strip-components=2 && mv "$1.part" "$1"
)

# Prints the path of a folder in which Podman is unpacked, with those of its dependencies that this machine lacks.
# Installing Debian's package would also enable its services, one of which listens on a socket as root.
unpack_podman() (
  set -e
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/sandfleet/podman draft package name
  if [[ ! -d $folder ]]; then
    draft=$folder.$$
    mkdir -p "$draft"/{packages/partial,etc,usr}
    for name in bin lib sbin; do mkdir "$draft/usr/$name" && ln -s "usr/$name" "$draft/$name"; done
    local download=(apt-get install -qq --yes --download-only --no-install-recommends -o DPkg::Lock::Timeout=600
      -o APT::Sandbox::User=root -o "Dir::Cache::archives=$draft/packages" podman runc)
    { as_root "${download[@]}" || { as_root apt-get update -qq && as_root "${download[@]}"; }; } </dev/null >&2
    shopt -s nullglob
    for package in "$draft"/packages/*.deb; do
      dpkg-deb --fsys-tarfile "$package" | tar --extract --keep-directory-symlink --directory "$draft"
    done
    as_root rm -r "$draft/packages"
    mv --no-target-directory "$draft" "$folder" || rm -r "$draft" # Another run may have been faster.
  fi
  echo "$folder"
)

# Only root on cgroup v1 can have a throwaway engine.
can_have_own_docker() { [[ $EUID == 0 && ! -e /sys/fs/cgroup/cgroup.controllers ]]; }
# shellcheck disable=SC2034  # For the scripts that source this file.
docker_packages=('docker.io|docker-ce' mmdebstrap iproute2)

# What it takes to build sandfleet and run the templates python and shell. requirements.txt has the names elsewhere.
first_run_packages=(
  cmake ninja-build g++ 'pkg-config|pkgconf' 'libboost-url1.81-dev|libboost-url-dev|libboost-url1.83-dev'
  libcurl4-openssl-dev libssl-dev libsqlite3-dev libsqlitecpp-dev nlohmann-json3-dev prometheus-cpp-dev libcli11-dev
  libtomlplusplus-dev libspdlog-dev libfmt-dev libseccomp-dev libexpected-dev libpython3-dev
  libarchive-dev libhowardhinnant-date-dev libcsv-dev libkainjow-mustache-dev libjs-chart.js libutf8proc-dev
  zlib1g-dev libsodium-dev libprotozero-dev
  bubblewrap ca-certificates python3 tzdata
)

# The same, and what the templates python-data, javascript and workspace offer to programs, what makes disks, and what
# gives sandboxes their own uids without root.
product_packages=("${first_run_packages[@]}" git python3-venv python3-pip python3-numpy python3-pandas
  python3-matplotlib python3-ipython esbuild sudo skopeo buildah e2fsprogs xfsprogs uidmap)
# matplotlib needs one of these. Left to itself, apt may choose scipy, whose Boost conflicts with ours.
product_packages+=('python3-munkres|python3-scipy')
# Sandboxes see only /usr, so a Node elsewhere on PATH does not count.
[[ -x /usr/bin/node || -x /usr/local/bin/node ]] || product_packages+=(nodejs)

# shellcheck disable=SC2034  # For the scripts that source this file.
test_packages=("${product_packages[@]}" ccache mold
  libgtest-dev libgmock-dev librapidcheck-dev python3-pytest python3-pytest-xdist
  python3-jsonschema python3-plotly chromium p11-kit-modules curl jq openssl haproxy iproute2 uidmap gdb strace
  default-jdk-headless r-base-core procps 'postgresql-client|postgresql-client-15' openssh-client dropbear-bin
  microsocks mypy python3-httpx)
