#!/usr/bin/env bash
# A tuning result outlives its process, and a bad cache only costs tuning again.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
program=$1
expect() { [[ $("$program") == "0 $1" ]] || fail "$2: the result was not $1"; }

unset CUBE_CACHE
export XDG_CACHE_HOME=$scratch
expect tuned "the first run"
expect known "the second run"
entry=$(echo "$scratch"/cube/tuning-1/*/*)
sed -i 's/^1$/2/' "$entry"
expect tuned "a changed entry"
: >"$entry"
expect tuned "an empty entry"
expect known "a repaired entry"
CUBE_CACHE=off expect tuned "no cache"
CUBE_CACHE=$entry/inside-a-file expect tuned "a cache that cannot be made"
[[ $("$program" slowly 2>&1) == *"cube: tuning sleep [3]: candidate 2 of 3"* ]] || fail "no progress was shown"
