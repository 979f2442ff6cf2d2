#!/usr/bin/env bash
# The demo on good and on bad files.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
demo=("$1" --kernels "$scratch/kernels")
file=$scratch/model.safetensors

# write_file HEADER BYTES: a file whose data is so many bytes of 0x3F.
write_file() {
  local length=${#1}
  printf '%b' "\\x$(printf %x $((length % 256)))\\x$(printf %x $((length / 256)))\\0\\0\\0\\0\\0\\0" >"$file"
  printf '%s' "$1" >>"$file"
  head -c "$2" /dev/zero | tr '\0' '?' >>"$file"
}

tensor() { printf '"%s":{"dtype":"%s","shape":[%s],"data_offsets":[%s]}' "$@"; }

says() { grep -qE "$1" "$scratch/out" || fail "no line matches $1 in: $(cat "$scratch/out")"; }

write_file "{\"__metadata__\":{\"format\":\"pt\"},$(tensor a F32 2,32 0,256),$(tensor 'b\u001b' BF16 3,5 256,286),$(
  tensor c F16 2,2,8 286,350),$(tensor bias F32 2 350,358),$(tensor ids I64 1,1 358,366)}  " 366
"${demo[@]}" "$file" >"$scratch/out"
# Equal weights become 127 of 127 steps in q8s, and 7 of 8 in q4f. Rounding the scale up to
# f16 moves them by less than 0.1%.
says '^a +2x32 +q8s .* 8\.50 +0\.0[0-9]%'
says '^a +2x32 +q4f .* 4\.50 +12\.(4[0-9]|50)%'
says '^b\? +3x5 '
says '^c +2x2x8 '
says '^total +3 tensors'
for preset in nvfp4 mxfp4 mxfp8 nf4 fp8_block int4; do says "^total +3 tensors +$preset "; done
says 'Passed over 1 tensor of type I64: ids$'
says 'Passed over 1 tensor with fewer than two axes: bias$'
says "are in $scratch/kernels"
grep -qr '\.entry demo_read_back_f32_kernel' --include='*.ptx' "$scratch/kernels" || fail "no PTX"

# Every device gives these bytes.
for device in cpu cuda vulkan; do
  if ! "${demo[@]}" --device $device --scheme q4f >"$scratch/out" 2>&1; then
    says 'is not present'
    echo "SKIPPED: $device"
    continue
  fi
  says '^total +3 tensors +q4f.* 8bc4d008$'
done
if grep -q q8s "$scratch/out"; then fail "--scheme was ignored"; fi
refuses 'there is no scheme "q3"; the schemes are q8s, q4f, nvfp4' "${demo[@]}" --scheme q3

# Masks and numbers that are not finite would falsify the totals.
cp "$file" "$scratch/good"
write_file "{$(tensor a F32 2,2 0,16),$(tensor nan F16 1,1 16,18),$(tensor mask BF16 1,2 18,22),$(
  tensor huge F64 1,1 22,30)}" 16
printf '\0\176\200\77\0\0\0\0\0\0\0\0\0\177' >>"$file"
"${demo[@]}" --scheme q8s "$scratch" >"$scratch/out"
says 'Passed over 2 tensors with values that are not finite in f32: nan huge$'
says 'Passed over 1 tensor of only zeros and ones: mask$'
says '^total +1 tensor +q8s .* 0\.0[0-9]%'

# Rows that are too long for one piece. Their blocks stay whole, so the bits do not change.
write_file "{$(tensor wide BF16 2,131200 0,524800)}" 524800
"${demo[@]}" --scheme int4 "$file" >"$scratch/out"
says '^wide +2x131200 +int4 +0\.52 +0\.14 +4\.12 +12\.[45][0-9]%'

mv "$scratch/good" "$file"
truncate -s -10 "$file"
refuses 'is truncated: "bias" ends at byte 358' "${demo[@]}" "$file"
truncate -s 40 "$file"
refuses 'is truncated: its header needs' "${demo[@]}" "$file"
truncate -s 0 "$file"
refuses 'it has only 0 bytes' "${demo[@]}" "$file"
printf 'GGUF\3\0\0\0 and so on' >"$file"
refuses 'is truncated or damaged' "${demo[@]}" "$file"
write_file '{"a":' 0
refuses 'not valid JSON' "${demo[@]}" "$file"
write_file "{$(tensor a F32 2,-1 0,8)}" 8
refuses '"a" lacks a valid dtype, shape or data_offsets' "${demo[@]}" "$file"
write_file "{$(tensor a F32 4294967296,4294967296 0,0)}" 0
refuses 'the shape of "a" does not match its 0 bytes' "${demo[@]}" "$file"
write_file '{}' 0
refuses 'has no float matrix' "${demo[@]}" "$file"
refuses 'cannot be read' "${demo[@]}" "$scratch/missing"
refuses 'is a folder without' "${demo[@]}" "$scratch/kernels"
refuses 'there is no device "tpu"' "${demo[@]}" --device tpu
