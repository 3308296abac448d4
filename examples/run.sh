#!/bin/sh
# Runs a program, and then one whose output is streamed. Needs SANDFLEET_URL and SANDFLEET_API_KEY.
set -eu

run() {
  curl --silent --show-error --fail-with-body --no-buffer "$SANDFLEET_URL/v1/runs" \
    --header "Authorization: Bearer $SANDFLEET_API_KEY" --data "$1"
  echo
}

run '{"template": "python", "code": "print(6 * 7)"}'
run '{"template": "shell", "code": "echo one; sleep 0.2; echo two", "stream": true}'
