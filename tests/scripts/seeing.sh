#!/usr/bin/env bash
# Lines in the code, the profile, and cube-info. Arguments: cube-paged, cube-info, the stand-in for
# NVIDIA's driver, and ptxas.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
paged=$1 info=$2 driver=$3 ptxas=$4 process=$5
unset CUBE_DEVICE

says() { grep -Eq -- "$2" "$scratch/$1" || fail "$1 lacks $2: $(cat "$scratch/$1")"; }

"$paged" sm_90a >"$scratch/plain"
CUBE_LINE_INFO=1 "$paged" sm_90a >"$scratch/lined"
if grep -q '\.loc' "$scratch/plain"; then fail "there are lines unasked"; fi
says lined '\.loc\s+1 14 '
says lined '\.file\s+1 ".*tests/page/kernel.cpp"'
instructions() { grep -P '^\t[a-z@]' "$scratch/$1"; }
diff <(instructions plain) <(instructions lined) || fail "lines change the code"
refuses 'CUBE_LINE_INFO is yes, not 0 or 1' env CUBE_LINE_INFO=yes "$paged"

"$info" >"$scratch/devices"
while read -r device; do
  CUBE_DEVICE=$device CUBE_LINE_INFO=1 CUBE_PROFILE=1 "$paged" 2>"$scratch/profile"
  says profile "^cube: +[0-9.]+ +3 +[0-9.]*[1-9][0-9.]* +$device +marked<f32>$"
done < <(sed -n 's/^\([a-z0-9:]*\): .*, target .*/\1/p' "$scratch/devices")

says devices '^cpu: .*, target '
says devices '^  max_shared_bytes +262144$'
VK_DRIVER_FILES=/nowhere VK_ICD_FILENAMES=/nowhere "$info" >"$scratch/devices"
says devices '^vulkan: .*no driver is installed'
refuses 'there is no device "tpu"' "$info" tpu

export LD_LIBRARY_PATH=$scratch
ln -s "$driver" "$scratch/libcuda.so.1"
"$info" cuda >"$scratch/devices"
says devices '^  async_mma +true$'
# The real driver's assembler would hang here.
CUBE_DEVICE=cuda "$process" exit >"$scratch/exit"
says exit '^a late handler: .*the process is exiting'
CUBE_DEVICE=cuda "$process" first-use >"$scratch/exit"
says exit '^a destructor gives'
refuses 'too old: it is for CUDA 11.4, and sm_90a needs 12.0' env OLD_DRIVER=1 "$info" cuda
refuses "newer than this GPU's sm_90" env CUBE_CUDA_TARGET=sm_100 "$info" cuda
refuses 'runs only on that GPU' env RTX_5090=1 CUBE_CUDA_TARGET=sm_90a "$info" cuda
RTX_5090=1 CUBE_CUDA_TARGET=sm_80 "$info" cuda >"$scratch/info"
says info 'max_shared_bytes.* 101376'
OLD_DRIVER=1 "$paged" 2>"$scratch/log"
says log 'passing over cuda:0'
ln -sf "$(ldd "$info" | awk '/libm\.so/ { print $3 }')" "$scratch/libcuda.so.1"
refuses "driver is too old: it lacks cu" "$info" cuda
rm "$scratch/libcuda.so.1"
echo broken >"$scratch/libcuda.so.1"
refuses "driver does not load: $scratch" "$info" cuda

require "$ptxas" ptxas
"$ptxas" -lineinfo --warning-as-error -arch=sm_90a -o /dev/null "$scratch/lined"
