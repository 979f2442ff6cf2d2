#!/usr/bin/env bash
# Each benchmark of the families passes its own check on a small size.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"

for family in layers/ shapes/ decode/ prompt/ grouped/ scaled/ conv/ attention/prefill attention/decode \
  sort/ select/ topk/ random/ rows/; do
  "$1" --device cpu --shrink 32 --megabytes 2 --filter "$family" >"$scratch/report"
  grep -qw us "$scratch/report" || fail "$family has no result"
done
