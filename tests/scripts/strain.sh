#!/usr/bin/env bash
# Limits, a million launches and a fault, on the device that CUBE_DEVICE names.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
strain=$1
said=$("$strain" chain) || true
if [[ $said == *"is not present"* ]]; then require /nowhere "a driver for $CUBE_DEVICE"; fi
[[ $said == "gives 3446655808" ]] || fail "$said"

gives() {
  said=$("$strain" "$1") || fail "$1: $said"
  [[ $said == "gives $2" ]] || fail "$1: $said"
}

# is_refused CASE CAUSE: with the kernel's line, and so that the next kernel runs.
is_refused() {
  said=$("$strain" "$1") && fail "$1 is not refused: $said"
  [[ $said == "kernel "*"strain.cpp:"*"$2"*$'\ngives 7' ]] || fail "$1: $said"
}

gives launches 1050000
is_refused shared 'shared memory needs 4000000 bytes'
is_refused array 'use a buffer'
gives many-exits 100

if [[ $CUBE_DEVICE == cuda ]]; then
  said=$("$strain" fault) && fail "a fault gives a result"
  [[ $said == "first: "*"a kernel has faulted"*"the cpu has 5"*"a kernel has faulted"* && $said != *gives* ]] ||
    fail "fault: $said"
fi

# A GPU's driver reserves more addresses than this.
if [[ $CUBE_DEVICE == cpu ]]; then
  export CUBE_CPU_THREADS=1
  ulimit -v 2000000
fi
is_refused trace 'passed 2000000 steps'
is_refused vectors 'passed 2000000 steps'
is_refused recursion 'stack is used up'
is_refused nesting 'more than 256 deep'
is_refused exits 'operations, but the limit is 400000'
is_refused lanes 'operations, but the limit is 400000'
for unrolling in unrolling nested-unrolling wide-unrolling; do
  is_refused "$unrolling" 'past 400000 operations'
done
