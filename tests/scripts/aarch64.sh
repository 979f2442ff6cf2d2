#!/usr/bin/env bash
# Runs random kernels' AArch64 code under QEMU, and compares with the check device. The
# count is a multiple of 25.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
fuzz=$1 clang=$2 count=$3
system=/usr/aarch64-linux-gnu
require "$(command -v qemu-aarch64-static)" qemu-user-static
require "$system/include/c++" libstdc++-12-dev-arm64-cross

cross() { "$clang" --target=aarch64-linux-gnu -fuse-ld=lld "$@"; }

cross -std=c++20 -O1 "$(dirname "$0")/../fuzz/runner.cpp" -o "$scratch/runner"
seq 0 25 $((count - 1)) |
  xargs -P "$(nproc)" -n 1 "$fuzz" --target aarch64 --count 25 --save "$scratch" --seed >/dev/null
agreed=0
for code in "$scratch"/*.s; do
  cross -shared "$code" -o "${code%.s}.so"
  if qemu-aarch64-static -L "$system" "$scratch/runner" "${code%.s}"; then agreed=$((agreed + 1)); fi
done
echo "$agreed of $count kernels agree"
((agreed == count))
