#!/usr/bin/env bash
# Runs a test in the Python environment that `./dev test` makes.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
require "$1" "the Python environment"
"$1" -B "${@:2}"
