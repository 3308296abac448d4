# shellcheck shell=bash
# Configuring and building. Output goes to stderr and stdin is not read: both belong to the command that runs next.
# It needs packages.sh.

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")

# Commands started in two terminals must not write one build folder at once.
locked() { # FOLDER COMMAND...
  mkdir -p "$1"
  flock --close "$@" </dev/null >&2
}

configure() { # FOLDER CMAKE_OPTION...
  unpack_valijson "$root/build/valijson" || return
  locked "$1" cmake -S "$root" -B "$1" -G Ninja --log-level=WARNING "${@:2}"
}

build() { # FOLDER TARGET
  # With relative paths in its keys, ccache serves every checkout.
  CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1 locked "$1" cmake --build "$1" --target "$2" --parallel "$(build_jobs)"
}

# A compiler can take two gigabytes, which a small machine does not have for each core.
build_jobs() {
  awk -v cores="$(nproc)" '/^MemTotal:/ { fit = int($2 / 2^21); print (fit < 1 ? 1 : fit < cores ? fit : cores) }' \
    /proc/meminfo
}

# The names of the packages that it depends on, one a line.
dependencies_of() { # DEB
  dpkg-deb --field "$1" Depends | tr , '\n' | awk '{ print $1 }'
}

build_product() {
  if [[ ! -f $root/build/build.ninja ]]; then
    echo "Configuring the build in $root/build" >&2
    configure "$root/build" -DCMAKE_BUILD_TYPE=Release -DSANDFLEET_TESTS=OFF || return
  fi
  # The dry run keeps a start silent when nothing has changed.
  [[ $(ninja -C "$root/build" -n sandfleet 2>&1) != *'no work to do'* ]] || return 0
  echo "Building sandfleet, with $(build_jobs) of $(nproc) cores. A first build takes a few minutes" >&2
  build "$root/build" sandfleet
}
