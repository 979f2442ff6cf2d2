# shellcheck shell=bash
# What the test scripts share: a scratch folder, and ways to end.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
  echo "FAILED: $*"
  exit 1
}

# require PATH WHAT: skips the test unless CMake found WHAT.
require() {
  [[ -e $1 ]] && return
  echo "SKIPPED: $2 is not installed"
  exit 77
}

# refuses TEXT COMMAND...: the command must exit with 1 and say TEXT.
refuses() {
  local status=0 output
  output=$("${@:2}" 2>&1) || status=$?
  [[ $status == 1 && $output == *"$1"* ]] || fail "wanted \"$1\", got status $status: $output"
}
