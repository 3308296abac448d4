# shellcheck shell=bash

# Prints the path of a tar file of a small Debian with those packages. It is built once, as root.
root_image() ( # PACKAGE...
  set -e
  local image IFS=,
  image=${XDG_CACHE_HOME:-$HOME/.cache}/sandfleet/image-$(sha256sum <<<"$*" | cut -c 1-16).tar
  if [[ ! -s $image ]]; then
    echo "Building an image with $*, once" >&2
    mkdir -p "${image%/*}"
    unshare --mount --propagation private mmdebstrap --quiet --mode=root --format=tar --variant=essential \
      --include="$*" --dpkgopt='path-exclude=/usr/share/doc/*' bookworm "$image.$$" </dev/null >&2
    mv "$image.$$" "$image"
  fi
  echo "$image"
)
