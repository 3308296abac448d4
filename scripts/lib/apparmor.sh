# shellcheck shell=bash
# Ubuntu from 24.04 keeps user namespaces, which every local sandbox needs, from programs that have no AppArmor profile.

# Prints the package's profile under another name, and attached to another program.
apparmor_profile() { # CHECKOUT NAME
  local line program
  # shellcheck disable=SC2001  # AppArmor reads the path as a pattern, and only bash 5.2 could escape it without sed.
  program=$(sed 's/[][\\"*?{}^]/\\&/g' <<<"$1/build/sandfleet")
  while IFS= read -r line; do
    [[ $line != 'profile '* ]] || line="profile $2 \"$program\" flags=${line#*flags=}"
    printf '%s\n' "$line"
  done <"$1/deploy/linux/sandfleet.apparmor"
}

# Loads a profile for the checkout's build, where the host needs one. A failure is not fatal: the command may use only
# other backends, and the daemon explains its own refusal.
allow_user_namespaces() { # CHECKOUT
  [[ $(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2>/dev/null) == 1 ]] || return 0
  local name file profile
  name=sandfleet-build-$(sha256sum <<<"$1" | cut -c 1-8)
  file=/etc/apparmor.d/$name
  profile=$(apparmor_profile "$1" "$name")
  [[ $(cat "$file" 2>/dev/null) != "$profile" ]] || return 0

  echo "AppArmor restricts user namespaces here. Adding $file, which allows them to any program at" \
    "$1/build/sandfleet" >&2
  # The file is written last, so that the next start repeats a load that failed. AppArmor loads the file at each boot.
  if ! as_root apparmor_parser --replace --skip-cache <<<"$profile" >&2 ||
    ! as_root install --mode=644 /dev/stdin "$file" <<<"$profile"; then
    echo "The profile could not be set up, which takes root or sudo. Local sandboxes may be refused." >&2
  fi
}
