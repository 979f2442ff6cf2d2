#!/usr/bin/env bash
# Compares with the Python packages that ./dev installs into the build folder.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
require "$1" "the Python environment of ./dev test"
"$1" "$(dirname "$0")/../peers/compare.py" "$2"
