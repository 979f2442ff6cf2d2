#!/usr/bin/env bash
# libcube must be able to share a process with another LLVM, and run where there is none.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"

nm -D --defined-only --demangle "$1" >"$scratch/symbols"
grep -q 'cube::Device::open' "$scratch/symbols" || fail "the API is not exported"
if grep -v 'cube::' "$scratch/symbols" || grep -E 'llvm::|mlir::' "$scratch/symbols"; then
  fail "these symbols are exported"
fi
if readelf -d "$1" | grep NEEDED | grep -iE 'llvm|mlir|cuda'; then fail "these libraries are needed"; fi
