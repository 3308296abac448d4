# shellcheck shell=bash
# A small Debian with systemd, and its kernel, for qemu. Built once and cached outside the checkout.

build_guest_image() { # FOLDER PACKAGE...
  local release packages=(
    systemd systemd-sysv dbus dbus-user-session libpam-systemd mount sudo uidmap python3-pytest
    python3-jsonschema linux-image-cloud-amd64 tiny-initramfs apparmor buildah iproute2 skopeo "${@:2}"
  )
  # The host's release, so that the host's build runs there.
  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  # shellcheck disable=SC2016  # mmdebstrap sets $1 in its hooks.
  as_root mmdebstrap --quiet --mode=unshare --variant=essential --format=directory --include="${packages[*]}" \
    --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --customize-hook='chroot "$1" useradd --create-home --uid 1000 user' \
    --customize-hook='mv "$1"/boot/vmlinuz-* "$1/boot/kernel"' \
    --customize-hook="download /boot/kernel $1/kernel" \
    --customize-hook='rm -r "$1"/boot/*' \
    "$release" "$1/root"
  # The file stays sparse.
  as_root mke2fs -q -t ext4 -E lazy_itable_init=0 -d "$1/root" "$1/root.ext4" 4G
  as_root rm -rf --one-file-system "$1/root"
  as_root chown -R "$EUID" "$1"
}

# Prints the folder that holds `kernel` and `root.ext4`.
guest_image() ( # PACKAGE...
  set -e
  local cache=${XDG_CACHE_HOME:-$HOME/.cache}/sandfleet image
  image=$cache/guest-$(cat "${BASH_SOURCE[0]}" /etc/debian_version - <<<"$*" | sha256sum | cut -c 1-16)
  mkdir -p "$cache"
  exec 9>"$cache/guest.lock"
  flock 9
  if [[ ! -d $image ]]; then
    echo "Building the virtual machine's disk in $image" >&2
    as_root rm -rf --one-file-system "$cache"/guest-*
    mkdir "$image.part"
    build_guest_image "$image.part" "$@" </dev/null >&2
    mv "$image.part" "$image"
  fi
  echo "$image"
)
