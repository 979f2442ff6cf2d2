#!/usr/bin/env bash
# Compiles the kernels of the test suite to PTX and assembles it, so that PTX is checked without a
# GPU. Every other kernel goes to the oldest target, which emulates most, and the rest to the others
# in turn.
# The last argument names further test files to leave out.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
ptxas=$1 libdevice=$2 tests=$3 opt=$4 left_out=$5
require "$ptxas" ptxas
require "$libdevice" libdevice

# Kernels with matrices are traced for one width of plane; tuned.sh has the library's for Hopper.
CUBE_TEST_CASES=10 CUBE_DUMP=$scratch/kernels "$tests" --device=check:sm_75 \
  --source-file-exclude="$left_out"',*/check/*,*attention.cpp,*extremes.cpp,*fragments.cpp,*hopper.cpp,*loads.cpp,*matmul.cpp,*matrices.cpp,*pipeline.cpp' >/dev/null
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
  CUBE_DUMP=$scratch/$target "$tests" --device="check:$target" \
    --source-file='*fragments.cpp,*loads.cpp,*matrices.cpp,*pipeline.cpp' >/dev/null
  for traced in "$scratch/$target"/*-check*/00-traced.mlir; do
    "$opt" --target="$target" --emit-code -o /dev/null "$traced" >"$scratch/code.ptx"
    "$ptxas" -O1 --warning-as-error -arch="$target" -o /dev/null "$scratch/code.ptx" ||
      fail "$traced does not assemble for $target"
    count=$((count + 1))
  done
done
echo "assembled $count kernels"
