#!/usr/bin/env bash
# cube-opt answers malformed text with an error, and takes the deepest kernel that can be traced.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
opt=$1 file=$scratch/kernel.mlir

repeat() { printf "$2%.0s" $(seq "$1"); }
# kernel PARAMETERS BODY
kernel() { echo "cube.kernel @k($1) attributes {cube_dim = array<i32: 1, 1, 1>} { $2 }" >"$file"; }
is_refused() { refuses "$1" "$opt" --emit-code "$file" "${@:2}"; }

is_refused 'cannot open'
head -c 4000 "$opt" | tr -d '\0' >"$file"
is_refused 'kernel.mlir:1:1: error'
kernel '%x: i0' ''
is_refused "'i0', which the language has not"
kernel '%x: f32' '%v = cube.splat %x : vector<999999999xf32>'
is_refused 'which the language has not'
kernel '' 'scf.execute_region { scf.yield }'
is_refused 'has no place in a kernel'
kernel '%x: i32' '%y = arith.ceildivsi %x, %x : i32 cube.inline_ptx "" (%y) : (i32) -> ()'
is_refused 'arith.ceildivsi'
kernel '' 'cube.inline_ptx "" () : () -> ()'
is_refused 'inline PTX needs an NVIDIA GPU' --target=spirv
# These options make LLVM give up in the middle of a pass.
kernel '' 'cube.print "a"'
is_refused 'LLVM: FastISel' --target=host --fast-isel --fast-isel-abort=3
kernel '' ''
is_refused 'there is no target' --target=abacus
sed -i 's/array<i32/array<index/' "$file"
is_refused 'MLIR cannot read'

kernel '%c: i1' "$(repeat 100000 'scf.if %%c { ')"
is_refused 'kernel.mlir:1: brackets are nested too deep'
echo "#map = affine_map<(i) -> ($(repeat 1000000 ' - ') i)>" >"$file"
is_refused 'MLIR cannot read'
kernel '%c: i1' "$(repeat 1000 'scf.if %%c { ') cube.print \"{{\" $(repeat 1000 '}')"
"$opt" --emit-code "$file" | grep -c vprintf >/dev/null || fail "a deep kernel is refused"

# Each start of a good file is good or refused.
good=$(dirname "$0")/../ir/syntax.mlir
for ((bytes = 900; bytes < $(wc -c <"$good") - 2; bytes += 13)); do
  head -c "$bytes" "$good" >"$file"
  is_refused 'kernel.mlir:'
done
