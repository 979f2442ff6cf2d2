#!/usr/bin/env bash
# A tuning result outlives its process, and a bad cache only costs tuning again.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
program=$1
expect() { [[ $("$program" "${@:3}") == "0 $1" ]] || fail "$2: the result was not $1"; }

unset CUBE_CACHE
export XDG_CACHE_HOME=$scratch CUBE_DEVICE=cpu
expect tuned "the first run"
expect known "the second run"
entry=$(echo "$scratch"/cube/tuning-1/*/*)
sed -i 's/^1$/2/' "$entry"
expect tuned "a changed entry"
: >"$entry"
expect tuned "an empty entry"
expect known "a repaired entry"
expect tuned "candidates that can only be compared" opaque
expect tuned "other such candidates" other-opaque
CUBE_CACHE=off expect tuned "no cache"
CUBE_CACHE=$entry/inside-a-file expect tuned "a cache that cannot be made"
[[ $("$program" slowly 2>&1) == *"cube: tuning sleep [3]: candidate 2 of 3"* ]] || fail "no progress was shown"

# What version 1 of the format has left. The check device is the same on every machine.
cp -r "$(dirname "$0")/../tuned" "$scratch/kept"
CUBE_DEVICE=check CUBE_CACHE=$scratch/kept expect known "an entry of version 1"
