#!/usr/bin/env bash
# A user's project outside the checkout, with each compiler. WAY is `packed` for an install and for
# CPack's packages, or `fetched` to build the last commit through FetchContent.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
way=$1 source=$2 build=$3 compilers=("${@:4}")
for compiler in "${compilers[@]}"; do require "$compiler" "a compiler"; done
cp -r "$source/tests/adoption" "$scratch/project"
cd "$scratch"

runs() { [[ $("$@") == "1 4 9 " ]] || fail "$* gives another result"; }

# builds PROJECT OPTION...
builds() {
  for compiler in "${compilers[@]}"; do
    rm -rf app
    cmake -S "project/$1" -B app -G Ninja -DCMAKE_CXX_COMPILER="$compiler" "${@:2}" >/dev/null
    cmake --build app --parallel "$(nproc)" --target app >log || fail "$(cat log)"
    runs app/app
  done
}

if [[ $way == fetched ]]; then
  builds fetched -DCUBE_URL="file://$source" -DCUBE_COMMIT="$(git -C "$source" rev-parse HEAD)"
  exit
fi

cmake --install "$build" --prefix first >/dev/null
mv first installed
builds found -DCMAKE_PREFIX_PATH="$scratch/installed"
needs=$(ldd installed/lib*/libcube.so)
if grep -Ei 'llvm|mlir|vulkan|spirv|cuda|not found' <<<"$needs"; then fail "the library needs too much"; fi
[[ -s installed/share/doc/cube/notices/LLVM.txt ]] || fail "the install has no notices"
installed/bin/cube-info cpu >/dev/null

PKG_CONFIG_PATH=$(dirname "$(find installed -name cube.pc)")
export PKG_CONFIG_PATH
read -ra flags < <(pkg-config --cflags --libs cube)
for compiler in "${compilers[@]}"; do
  "$compiler" -std=c++20 project/main.cpp "${flags[@]}" -o plain
  runs env LD_LIBRARY_PATH="$PKG_CONFIG_PATH/.." ./plain
done

cpack --config "$build/CPackConfig.cmake" -B packages >log || fail "$(cat log)"
depends=$(dpkg-deb --field packages/*.deb Depends)
[[ $depends == *libtbb* && ! $depends =~ llvm|mlir|vulkan|cuda ]] || fail "the package depends on $depends"
dpkg-deb --extract packages/*.deb debian
builds found -DCMAKE_PREFIX_PATH="$scratch/debian/usr"
tar -xf packages/*.tar.gz
builds found -DCMAKE_PREFIX_PATH="$(echo "$scratch"/cubecpp-*)"
