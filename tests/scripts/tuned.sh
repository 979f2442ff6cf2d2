#!/usr/bin/env bash
# ptxas must take the library's tuned kernels for a target without a spill, a call into the driver
# or a remark: it makes one when it serializes wgmma or ignores setmaxnreg.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
ptxas=$1 libdevice=$2 program=$3 target=$4
require "$ptxas" ptxas
require "$libdevice" libdevice

"$program" "$target" "$scratch"
count=0
for code in "$scratch"/*.ptx; do
  report=$("$ptxas" -v --warning-as-error -arch="$target" -o "$scratch/cubin" "$code" 2>&1) || fail "$report"
  [[ $report != *"(C7"* && $report =~ function\ \'([^\']*).*\ ([0-9]+)\ bytes\ stack\ frame ]] || fail "$report"
  ((BASH_REMATCH[2] == 0)) || fail "$report"
  if grep -aq __cuda_syscall "$scratch/cubin"; then fail "${BASH_REMATCH[1]} calls the driver"; fi
  count=$((count + 1))
done
((count > 30)) || fail "only $count kernels were saved"
[[ $target != sm_90a ]] || grep -q wgmma "$scratch"/*.ptx || fail "no kernel is Hopper's"
echo "assembled $count kernels"
