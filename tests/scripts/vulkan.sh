#!/usr/bin/env bash
# Choosing a Vulkan device, its settings, and its loss.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
lost=$1 loader=$2 power=$3
unset CUBE_DEVICE
CUBE_DEVICE=vulkan "$power" >"$scratch/out" || require /nowhere "a Vulkan driver"

"$power" >"$scratch/out"
if grep -q llvmpipe "$scratch/out"; then fail "the software driver was preferred"; fi

export CUBE_DEVICE=vulkan
refuses 'is not present: Vulkan does not start: no driver is installed' \
  env VK_DRIVER_FILES=/nowhere VK_ICD_FILENAMES=/nowhere "$lost"
refuses 'CUBE_VULKAN_DISABLE names wings, but it may name only storageBuffer8BitAccess, ' \
  env CUBE_VULKAN_DISABLE=subgroups,wings "$lost"
refuses 'validation layers are not installed' \
  env CUBE_VULKAN_VALIDATE=1 VK_LAYER_PATH=/nowhere "$lost"

# Whichever wait loses the device, no result comes after the first error.
ln -s "$loader" "$scratch/libvulkan.so.1"
for wait in 1 2 3 4; do
  LD_LIBRARY_PATH=$scratch${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "$lost" "$wait" |
    tr '\n' '|' >"$scratch/out"
  grep -qE '^(1\|)?(vulkan:0 could not [a-z ]+: the device is lost[^|]*\|){4,5}$' "$scratch/out" ||
    fail "lost at wait $wait: $(cat "$scratch/out")"
done
