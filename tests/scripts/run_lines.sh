#!/usr/bin/env bash
# Runs the "// RUN:" lines of a test, in which %s is the test's own path.
set -euo pipefail
PATH=$(dirname "$1"):$(dirname "$2"):$PATH
file=$3

mapfile -t lines < <(sed -n 's|^// RUN: ||p' "$file")
((${#lines[@]} > 0)) || { echo "$file has no RUN line" && exit 1; }
for line in "${lines[@]}"; do
  bash -o pipefail -c "${line//%s/\"\$0\"}" "$file"
done
