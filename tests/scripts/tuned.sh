#!/usr/bin/env bash
# ptxas must take the library's tuned kernels without a spill, and without a remark: it makes one
# when it serializes wgmma or ignores setmaxnreg.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
ptxas=$1 libdevice=$2 program=$3 driver=$4
require "$ptxas" ptxas
require "$libdevice" libdevice

ln -s "$driver" "$scratch/libcuda.so.1"
LD_LIBRARY_PATH=$scratch CUBE_DUMP=$scratch/kernels "$program"
count=0
for code in "$scratch"/kernels/*/*-code.ptx; do
  report=$("$ptxas" -v --warning-as-error -arch=sm_90a -o /dev/null "$code" 2>&1) || fail "$report"
  [[ $report == *" 0 bytes stack frame, 0 bytes spill stores"* && $report != *"(C7"* ]] || fail "$report"
  count=$((count + 1))
done
((count > 30)) || fail "only $count kernels were dumped"
grep -q wgmma "$scratch"/kernels/*/*-code.ptx || fail "no kernel is Hopper's"
echo "assembled $count kernels"

# On sm_120, a bulk copy to a cluster's memory becomes a call into the driver.
RTX_5090=1 LD_LIBRARY_PATH=$scratch CUBE_DUMP=$scratch/sm_120 "$program"
grep -q 'bulk.*shared::cta\.global' "$scratch"/sm_120/*/*-code.ptx || fail "no kernel for sm_120 uses TMA"
if grep 'bulk.*shared::cluster' "$scratch"/sm_120/*/*-code.ptx; then fail "sm_120 would call the driver"; fi
