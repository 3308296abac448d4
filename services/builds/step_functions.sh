# shellcheck shell=sh
# What the steps of a tenant's build call, as root. An image may have no more than BusyBox.

has_entry() { # NAME_OR_ID FILE
  cut -d: -f1,3 "$2" | tr : '\n' | grep -qxF -- "$1"
}

# An owner without a group gets the user's own group.
give_to() { # OWNER PATH
  case $1 in
    *:*) chown -hR -- "$1" "$2" ;;
    *) chown -hR -- "$1:$(id -g -- "$1" 2>/dev/null || echo "$1")" "$2" ;;
  esac
}

# The folders that exist keep their owners.
make_folder() { # FOLDER OWNER
  [ ! -d "$1" ] || return 0
  make_folder "$(dirname -- "$1")" "$2"
  [ -d "$1" ] || { mkdir -- "$1" && give_to "$2" "$1"; }
}

# Writes the files itself, as images differ in their tools for that, and some have none.
add_user() { # NAME
  mkdir -p /etc /home
  touch /etc/passwd /etc/group
  if has_entry "$1" /etc/passwd; then return; fi
  id=1000
  while has_entry $id /etc/passwd || has_entry $id /etc/group; do id=$((id + 1)); done
  has_entry "$1" /etc/group || echo "$1:*:$id:" >>/etc/group
  group=$(grep "^$1:" /etc/group | cut -d: -f3)
  echo "$1:*:$id:$group::/home/$1:$(command -v bash || echo /bin/sh)" >>/etc/passwd
  mkdir -p "/home/$1"
  if [ -d /etc/skel ]; then cp -a /etc/skel/. "/home/$1"; fi
  give_to "$1" "/home/$1"
}

# What E2B's users expect of any image: the user `user`, who can use sudo and install below /usr/local.
prepare_image() {
  add_user user
  make_folder /home/user user
  mkdir -p /etc/sudoers.d
  echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user
  chmod 440 /etc/sudoers.d/user
}

# Clients run their commands with `/bin/bash -l`, and /etc/profile would replace the template's PATH.
finish_system() {
  mkdir -p /etc/profile.d
  printf "export PATH='%s'\n" "$(printf %s "$PATH" | sed "s/'/'\\\\''/g")" >/etc/profile.d/00-template-path.sh
  if [ -e /bin/bash ]; then return; fi
  printf '#!/bin/sh\nexec %s "$@"\n' "$(command -v bash || echo /bin/sh)" >/bin/bash
  chmod 755 /bin/bash
}

finish_image() {
  if [ -d /usr/local ]; then find /usr/local -type d -exec chmod 777 {} +; fi
}

# A folder that exists, or a link to one, stays as it is and gains the entries.
merge() { # FROM TO
  if [ -d "$1" ] && [ ! -L "$1" ] && [ -d "$2" ]; then
    for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
      if [ -e "$entry" ] || [ -L "$entry" ]; then merge "$entry" "$2/${entry##*/}"; fi
    done
  else
    rm -f -- "$2"
    mv -- "$1" "$2"
  fi
}

# As a Dockerfile's COPY, except that a link is copied as a link. MODE may be empty.
copy_from_archive() { # ARCHIVE PATH_IN_IT TARGET OWNER MODE
  unpacked=/.unpacked source=/.unpacked/$2 target=$3
  mkdir $unpacked
  # Not every tar notices gzip by itself.
  if [ "$(head -c 2 "$1")" = "$(printf '\037\213')" ]; then flags=-xzf; else flags=-xf; fi
  tar $flags "$1" -C $unpacked
  [ -e "$source" ] || [ -L "$source" ] || { echo "the archive has no $2" >&2 && exit 1; }
  give_to "$4" "$source"
  if [ -n "$5" ] && [ ! -L "$source" ]; then chmod -R "$5" "$source"; fi
  if [ -d "$source" ] && [ ! -L "$source" ]; then
    make_folder "$target" "$4"
  else
    if [ -d "$target" ] || [ "${target%/}" != "$target" ]; then target=${target%/}/${2##*/}; fi
    make_folder "$(dirname -- "$target")" "$4"
  fi
  merge "$source" "$target"
  rm -rf $unpacked
}
