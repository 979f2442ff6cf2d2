#!/usr/bin/env bash
# Kernels outlive their process, and whatever happens to the cache only costs compiling again. The
# program checks its results. Arguments: it, the module that makes a disk fail, and a device.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
program=$1
failing=$2
export CUBE_DEVICE=$3 CUBE_LOG=1 CUBE_CACHE=$scratch/cache
if [[ $(CUBE_CACHE=off "$program" 1 0 2>&1 || true) == *"is not present"* ]]; then
  echo "SKIPPED: $3 is not present"
  exit 77
fi

# expect COMPILED FOUND WHAT FIRST LAST
expect() {
  "$program" "${@:4}" 2>"$scratch/log" || fail "$3: $(cat "$scratch/log")"
  local counts
  counts=$(grep -c '^cube: compiled scale' "$scratch/log" || true)/$(grep -c '^cube: found scale .* on disk' "$scratch/log" || true)
  [[ $counts == "$1/$2" ]] || fail "$3: compiled/found is $counts, not $1/$2"
}
files() { find "$CUBE_CACHE" -type f "$@"; }
afresh() { rm -rf "$CUBE_CACHE"; }

expect 3 0 "the first run" 1 3
grep -Eq '^cube: compiled scale for .* ms: trace .*, passes .*, emit .*, load ' "$scratch/log" || fail "no stages are logged"
expect 1 3 "the second run" 1 4
CUBE_CACHE=off expect 1 0 "no cache" 1 1
CUBE_DUMP=$scratch/dump expect 1 0 "a dump" 1 1
CUBE_LOG=2 expect 1 0 "a longer log" 5 5
grep -q ', fold ' "$scratch/log" || fail "no pass is logged"
grep -q '^cube: found scale .* in memory' "$scratch/log" || fail "no launch is logged"
[[ $(CUBE_LOG='' "$program" 1 6 2>&1) == "" ]] || fail "something is logged unasked"
CUBE_LOG=much refuses 'CUBE_LOG is much' "$program" 1 1
if [[ $3 == cpu && $(uname -m) == x86_64 ]]; then
  CUBE_CPU_TARGET=x86-64 expect 1 0 "another target" 1 1
fi

# These two kernels differ only in their lines.
for _ in cold warm; do
  refuses 'cached.cpp:20' "$program" assert first
  refuses 'cached.cpp:21' "$program" assert later
done

afresh
expect 2 0 "before the damage" 1 2
files -exec truncate --size=-7 {} +
expect 2 0 "truncated entries" 1 2
for entry in $(files); do printf 'wrong' | dd of="$entry" bs=1 seek=100 conv=notrunc status=none; done
expect 2 0 "corrupt entries" 1 2
mapfile -t both < <(files)
cp "${both[0]}" "${both[1]}"
expect 1 1 "one entry in the place of another" 1 2
expect 0 2 "repaired entries" 1 2

FAULT=read-only LD_PRELOAD=$failing expect 1 2 "a read-only disk" 1 3
FAULT=full LD_PRELOAD=$failing expect 1 2 "a full disk" 1 3
[[ $(files | wc -l) == 2 ]] || fail "a failed write has left a file"
CUBE_CACHE=/proc/cube expect 1 0 "a folder that cannot be made" 1 1
(FAULT=kill LD_PRELOAD=$failing "$program" 3 3 || true) 2>/dev/null
[[ $(files -name '*.*' | wc -l) == 1 ]] || fail "the process was not killed in mid-write"
expect 1 2 "after a kill" 1 3

afresh
racers=()
for _ in {1..8}; do
  CUBE_LOG='' "$program" 1 10 &
  racers+=($!)
done
for racer in "${racers[@]}"; do wait "$racer" || fail "a racing process failed"; done
expect 0 10 "after a race" 1 10
[[ $(files | wc -l) == 10 ]] || fail "the race has left drafts"

# Each folder may hold 64 KB, and is full of entries that were not used for long.
afresh
for folder in "$CUBE_CACHE"/kernels-1/{{0..9},{a..f}}; do
  mkdir -p "$folder"
  for old in {1..15}; do touch -d "$old days ago" "$folder/$old"; done
  head -c 4000 /dev/zero >"$folder/0"
done
CUBE_CACHE_MB=1 expect 2 0 "a full cache" 1 2
(($(files | wc -l) <= 256 && $(files -name 15 | wc -l) < 16 && $(files -name 1 | wc -l) == 16)) ||
  fail "the oldest entries did not make room"
CUBE_CACHE_MB=1 expect 0 2 "the newest entries" 1 2

CUBE_LOG='' "$program" 1 40 2>"$scratch/log"
[[ $(wc -l <"$scratch/log") == 1 ]] || fail "there is not one warning"
grep -q 'warning: kernel scale (.*cached.cpp:[0-9]*).*parameter 2, Comptime<u32>' "$scratch/log" ||
  fail "the warning does not name the parameter: $(cat "$scratch/log")"
