#!/usr/bin/env bash
# Installs the library, moves it, and builds and runs a project that finds it.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
compiler=$1 cmake=$2 build=$3 project=$4
require "$compiler" "this compiler"

"$cmake" --install "$build" --prefix "$scratch/first" >/dev/null
mv "$scratch/first" "$scratch/moved"
"$cmake" -S "$project" -B "$scratch/build" -DCMAKE_CXX_COMPILER="$compiler" \
  -DCMAKE_PREFIX_PATH="$scratch/moved" >/dev/null
"$cmake" --build "$scratch/build"
"$scratch/build/user" --device=cpu
CUBE_DEVICE=cpu "$scratch/build/attention"
