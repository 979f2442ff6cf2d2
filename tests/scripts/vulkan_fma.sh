#!/usr/bin/env bash
# A device with VK_KHR_shader_fma gets that instruction wherever a product must be fused.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
program=$1 loader=$2
without=$("$program") || true
[[ $without != *'is not present'* ]] || require /nowhere "a Vulkan driver"
[[ $without == '11 20 90 '* ]] || fail "$without"

ln -s "$loader" "$scratch/libvulkan.so.1"
export LD_LIBRARY_PATH=$scratch${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
prints() {
  local wanted=$1 got
  shift
  got=$(env "$@" "$program" | tr '\n' '|') || true
  [[ $got == "$wanted" ]] || fail "with $*: $got"
}
prints '2 OpFmaKHR|11 20 90 fused|'
prints '2 OpFmaKHR|11 20 90 fused|' CUBE_DUMP="$scratch/dump"
prints "$without|" CUBE_VULKAN_DISABLE=shaderFmaFloat32
prints "$without|" CUBE_VULKAN_DISABLE=shaderFmaFloat64
