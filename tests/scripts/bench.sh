#!/usr/bin/env bash
# Each benchmark passes its own check on a small size, and the report has its shape. Nothing here
# depends on a time.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"

"$1" --device cpu --megabytes 2 --filter memory/ --json "$scratch/results.json"
report=$(tr -d ' \n' <"$scratch/results.json")
for name in axpy gelu transpose sum softmax rms_norm scan {,de}quantize_{q4,nvfp4,mxfp4,mxfp8,nf4,fp8_block,int4} \
  dequantize_gguf_{q8_0,q4_0,q4_k,q6_k,mxfp4}; do
  number='[0-9.e-]+'
  entry="\\{\"name\":\"memory/$name\",\"device\":\"cpu\",\"seconds\":$number,\"peers\":\\{\"copy\":$number\\}"
  [[ $report == \[* && $report =~ $entry ]] || fail "no entry for $name in $report"
done
for family in gemm/:7 qgemm/:8 attention/example:1 attention/ragged:1 user/:18 cpu/:10 jit/:4 growth/:7 \
  limits/:21; do
  [[ $("$1" --device cpu --shrink 64 --filter "${family%:*}" | grep -cw us) == "${family#*:}" ]] ||
    fail "${family%:*} has not run all its benchmarks"
done
refuses 'no benchmark' "$1" --filter nothing
refuses 'cannot write' "$1" --json "$scratch/missing/results.json"
