#!/usr/bin/env bash
# No register that a running mma_async reads may be written, as ptxas assembles it.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
ptxas=$1 python=$2 program=$3 driver=$4
require "$ptxas" ptxas
require "$python" "the Python environment"

ln -s "$driver" "$scratch/libcuda.so.1"
LD_LIBRARY_PATH=$scratch CUBE_DUMP=$scratch/kernels "$program"
for code in "$scratch"/kernels/*/*-code.ptx; do
  if grep -q wgmma "$code"; then "$ptxas" -arch=sm_90a -o "$(dirname "$code").cubin" "$code"; fi
done
"$python" -B "$(dirname "$0")/../support/in_flight.py" "$scratch"/kernels/*.cubin
