# shellcheck shell=bash
# Starting the worker through sudo, for a `serve` that is not root. It needs build.sh.

# Prints the value of an option that is written as `NAME VALUE` or `NAME=VALUE`.
option_value() { # NAME ARG...
  local name=$1 previous='' argument value=''
  for argument in "${@:2}"; do
    if [[ $previous == "$name" ]]; then value=$argument; fi
    if [[ $argument == "$name="* ]]; then value=${argument#*=}; fi
    previous=$argument
  done
  printf '%s\n' "$value"
}

# Prints the data folder that sandfleet will use.
data_folder_of() { # ARG...
  local stated usual
  stated=$(option_value --data-dir "$@")
  usual=${HOME:+$HOME/.local/share/sandfleet}
  [[ -z ${XDG_DATA_HOME:-} ]] || usual=$XDG_DATA_HOME/sandfleet
  realpath --canonicalize-missing -- "${stated:-${SANDFLEET_DATA_DIR:-${usual:-/var/lib/sandfleet}}}"
}

# A worker holds a POSIX lock, which flock(1) does not see. A connection to its socket would count as a daemon.
has_worker() { # DATA_FOLDER
  [[ -f $1/worker.lock ]] &&
    ! python3 -Ic 'import fcntl, sys; fcntl.lockf(open(sys.argv[1]), fcntl.LOCK_SH | fcntl.LOCK_NB)' \
      "$1/worker.lock" 2>/dev/null
}

# A background job has a terminal too, but reading from it would stop the job.
can_ask() {
  local stat group foreground_group
  [[ -t 0 && -t 2 ]] || return
  stat=$(</proc/$$/stat)
  read -r _ _ group _ _ foreground_group _ <<<"${stat##*) }"
  [[ $group == "$foreground_group" ]]
}

# Asks whether to start the worker as root, if the command would otherwise start one without root.
agrees_to_root_worker() { # ARG...
  local folder answer
  [[ $1 == serve && ! " $* " =~ \ (-h|--help|--await-worker)\  ]] || return
  ((EUID != 0)) && command -v sudo >/dev/null && can_ask || return
  folder=$(data_folder_of "$@")
  [[ -O $folder || ! -e $folder ]] && ! has_worker "$folder" || return

  cat >&2 <<TEXT
The worker is the process that makes the sandboxes. The daemon runs as you in any case, but a worker with root adds:
  - a disk for each workspace, whose files take no memory and outlast a crash or a power cut
  - a host uid for each sandbox even if you have no subordinate uids, so that none can use up another's quotas
  - sandboxes on a host with cgroup v1, where there are none without root
It keeps its files in $folder/worker, which only root can delete.
TEXT
  if compgen -G "$folder/worker-rootless/archives/*.tar" >/dev/null; then
    echo "This data folder has sandboxes that were saved without root. A worker with root cannot resume them." >&2
  elif compgen -G "$folder/worker/disks/kept/*" >/dev/null; then
    echo "This data folder has sandboxes on disks. A worker without root cannot resume them." >&2
  fi
  read -rp "Start the worker through sudo? [y/N] " answer && [[ ${answer,,} =~ ^y(es)?$ ]] && sudo true && return
  echo "Going on without root." >&2
  return 1
}

# A failure is not fatal, as the daemon then starts a worker without root.
start_root_worker() { # ARG...
  local folder config worker
  folder=$(data_folder_of "$@")
  config=$(option_value --config "$@")
  worker=("$root/build/sandfleet" worker --detach --data-dir "$folder")
  # The worker takes only backends.local.sandbox_uid from the config. A pipe can be read once, which the daemon must do.
  if [[ -f $config ]]; then worker+=(--config "$(realpath -- "$config")"); fi
  # The worker would make a missing data folder as root. On cgroup v2, with-cgroup gives it a scope of its own.
  # shellcheck disable=SC2174  # Only the data folder itself is private.
  mkdir --parents --mode=700 "$folder" && sudo "$root/scripts/with-cgroup" "${worker[@]}" >&2 && return
  echo "The worker did not start as root. Going on without root." >&2
}
