# shellcheck shell=bash disable=SC2016  # Code in single quotes is run later.
# A bash context: runs cells one after another in one shell. services/sandboxes/context_bash.hpp has the protocol.
#
# The shell is interactive, though it has no terminal. At an interrupt or an error such as an unset variable, only an
# interactive bash drops what it was running and reads its next command, where any other would exit. So there is no loop
# here. Each step ends the last cell, runs the next one, and leaves the command for the next step on standard input.
#
# Requests come on descriptor 20, and the cells' two streams are 21 and 22. The shell's own streams lead nowhere, which
# hides its prompts, and our commands from a cell's `set -x`.

[ -n "$BASH_VERSION" ] || { echo "this sandbox has no bash: its /bin/bash stands for another shell" >&2 && exit 127; }
if [[ $- != *i* ]]; then
  exec 20<&0 21>&1 22>&2 >/dev/null 2>&1
  exec "$BASH" --norc --noprofile --noediting +H +m +o history -i <<<"source ${0@Q}"
fi

unset HISTFILE
__sandfleet_status=0
__sandfleet_is_in_cell=

# With `eval` in place of `source`, bash would announce each background job.
__sandfleet_source='source /dev/fd/23 23<<<"$__sandfleet_code" </dev/null >&21 2>&22 20<&- 21>&- 22>&-'
# The cell runs outside any function, so that what it declares is global.
__sandfleet_step='__sandfleet_await_cell; builtin eval "$__sandfleet_run"; __sandfleet_status=$?; builtin trap "" INT'

__sandfleet_send() { builtin printf '\0sandfleet:%s\n' "$1"; }

__sandfleet_send_on_both_streams() {
  __sandfleet_send "$1" >&22
  __sandfleet_send "$1" >&21
}

__sandfleet_end_cell() {
  local error='{"type":"error","name":"ExitStatus","value":"'$__sandfleet_status'"}'
  [[ $__sandfleet_status == 0 ]] || __sandfleet_send "$error" >&21
  __sandfleet_send_on_both_streams '{"type":"done"}'
}

__sandfleet_read_cell() {
  local line __sandfleet_sync __sandfleet_variables TMOUT=0
  while IFS= builtin read -r -u 20 line; do
    [[ $line == *$'\t' ]] || continue # A daemon died while it was sending this request.
    __sandfleet_sync=
    builtin eval "$line"
    builtin export -n __sandfleet_code # In case of `set -a`: no program can start with a very long variable.
    if [[ -z $__sandfleet_sync ]]; then
      __sandfleet_run=$__sandfleet_variables$__sandfleet_source
      return
    fi
    __sandfleet_send_on_both_streams '{"type":"synced","text":"'"$__sandfleet_sync"'"}'
  done
  builtin exit 1
}

__sandfleet_await_cell() {
  builtin trap '' INT
  builtin set +e # Under `set -e`, even an interactive bash exits at some errors, so it lasts only for its cell.
  exec <<<'builtin eval "$__sandfleet_step"'
  [[ -z $__sandfleet_is_in_cell ]] || __sandfleet_end_cell
  __sandfleet_read_cell
  __sandfleet_is_in_cell=yes
  __sandfleet_status=130 # Stays so only if the cell does not reach its end.
  builtin trap - INT
  __sandfleet_send '{"type":"begun"}' >&21
}

# Ends the cell with the status $1, however deep in functions it is, by having the shell interrupt itself.
__sandfleet_leave_cell() {
  __sandfleet_status=$(($1 & 255))
  builtin kill -INT $$
  : # Bash acts on a signal only as it begins a command.
}

# `exit`, and a command that fails under `set -e`, end the cell and not the shell. In a subshell they are as usual.
exit() {
  local status=${1:-$?}
  [[ $BASHPID == "$$" ]] || builtin exit "$status"
  __sandfleet_leave_cell "$status"
}

__sandfleet_on_error() {
  [[ $- != *e* || $BASHPID != "$$" ]] || __sandfleet_leave_cell "$1"
}

set -o errtrace
trap '{ __sandfleet_on_error $?; } 2>/dev/null' ERR
exec <<<'builtin eval "$__sandfleet_step"'
