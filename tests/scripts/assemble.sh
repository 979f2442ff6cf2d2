#!/usr/bin/env bash
# Compiles the kernels of the test suite to PTX and assembles it, so that PTX is checked without a
# GPU. Every other kernel goes to the oldest target, which emulates most, and the rest to the others
# in turn.
# The last argument names a folder of tests to leave out.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
ptxas=$1 libdevice=$2 tests=$3 opt=$4 left_out=$5
require "$ptxas" ptxas
require "$libdevice" libdevice

# trace FOLDER ARGUMENT...: runs tests, and dumps their kernels.
trace() {
  CUBE_DUMP=$scratch/$1 "$tests" "${@:2}" >"$scratch/log" || fail "$(<"$scratch/log")"
}

# Kernels with matrices are traced for one width of plane; tuned.sh has the library's for Hopper.
# The patterns see whole paths, so they must not match a folder above the checkout.
CUBE_TEST_CASES=10 trace kernels --device=check:sm_75 \
  --source-file-exclude="*/tests/$left_out/*"',*/tests/check/*,*attention.cpp,*extremes.cpp,*fragments.cpp,*hopper.cpp,*loads.cpp,*matmul.cpp,*matrices.cpp,*pipeline.cpp'
known=$("$ptxas" --help)
targets=()
for target in sm_80 sm_86 sm_89 sm_90a sm_100a sm_120 sm_120a; do
  if [[ $known == *"'$target'"* ]]; then targets+=("$target"); else echo "ptxas lacks $target"; fi
done

count=0
for kernel in "$scratch"/kernels/*/; do
  # Kernels of literals fold to plain stores.
  [[ $kernel == *-check_sm_75-* && $kernel != *literal_kernel* ]] || continue
  target=sm_75
  ((count % 2 == 0)) || target=${targets[count / 2 % ${#targets[@]}]}
  if ! said=$("$opt" --target="$target" --emit-code -o /dev/null "$kernel/00-traced.mlir" 2>&1 >"$scratch/code.ptx"); then
    # Some tests are about these limits.
    [[ $said =~ shared\ memory\ needs|unroll ]] || fail "$said"
    continue
  fi
  "$ptxas" -O1 --warning-as-error -arch="$target" -o /dev/null "$scratch/code.ptx" ||
    fail "$kernel does not assemble for $target"
  count=$((count + 1))
done
((count > 100)) || fail "only $count kernels were dumped"

# These are traced on the check device that is like each target.
for target in sm_80 sm_90a; do
  trace "$target" --device="check:$target" \
    --source-file='*fragments.cpp,*loads.cpp,*matrices.cpp,*pipeline.cpp'
  for traced in "$scratch/$target"/*-check*/00-traced.mlir; do
    "$opt" --target="$target" --emit-code -o /dev/null "$traced" >"$scratch/code.ptx"
    "$ptxas" -O1 --warning-as-error -arch="$target" -o /dev/null "$scratch/code.ptx" ||
      fail "$traced does not assemble for $target"
    count=$((count + 1))
  done
done
echo "assembled $count kernels"
