#!/usr/bin/env bash
# A saved kernel runs without cube, and so does the one that version 1 of the format has left in
# tests/exported. Arguments: a target, the program that saves, and the one that loads.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
target=$1 save=$2 load=$3
kept=$(dirname "$0")/../exported/version-1-$target

"$save" "$target" "$scratch/axpy"
diff "$kept.json" "$scratch/axpy.json" || fail "the description has changed"
refuses 'only PTX and SPIR-V can be saved' "$save" host "$scratch/other"
refuses 'cannot write /dev/null/axpy' "$save" "$target" /dev/null/axpy

require "$load" "the CUDA toolkit"
if [[ $(ldd "$load") == *'libcuda.so.1 => not found'* ]]; then require /nowhere "NVIDIA's driver"; fi
if [[ $(ldd "$load") == *libcube* ]]; then fail "the loader needs cube"; fi
for path in "$scratch/axpy" "$kept"; do
  [[ $("$load" "$path") == '0 1.5 ... 1164' ]] || fail "$path gives another result"
done
