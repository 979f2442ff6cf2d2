#!/usr/bin/env bash
# Compiles the library's kernels with RADV for an AMD GPU that is not there, and reports the spills.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
program=$1 loader=$2 family=$3
driver=/usr/share/vulkan/icd.d/radeon_icd.$(uname -m).json
require "$driver" RADV

ln -s "$loader" "$scratch/libvulkan.so.1"
LD_LIBRARY_PATH=$scratch VK_ICD_FILENAMES=$driver RADV_FORCE_FAMILY=$family CUBE_LOG=1 \
  RADV_DEBUG=shaderstats,nocache "$program" vulkan >"$scratch/log" 2>&1 || fail "$(tail -5 "$scratch/log")"
# The driver's figures come before our line about the kernel.
awk '/^Spilled VGPRs/ { spilled = $3; ++count }
     /compiled .* for vulkan/ && spilled > 0 { sub(/.*compiled /, ""); sub(/ for vulkan.*/, ""); print spilled, "registers spill in", $0 }
     END { print "compiled", count, "kernels"; exit count < 30 }' "$scratch/log"
