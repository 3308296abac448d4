# shellcheck shell=bash
# Sourced through BASH_ENV by `bash main.sh`, before bash opens the script. It holds bash here until the run arrives.
unset BASH_ENV
printf r >&3
while IFS= read -r -d '' -u 3 sandfleet_entry || exit; [[ $sandfleet_entry ]]; do
  export "${sandfleet_entry?}" 2>/dev/null # A new bash too would ignore its read-only variables, such as UID.
done
unset sandfleet_entry
exec 3>&-
SECONDS=0
