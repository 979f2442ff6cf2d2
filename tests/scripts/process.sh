#!/usr/bin/env bash
# process.sh CUBE_PROCESS PLUGIN PLUGIN: plugins, fork and the end of a process, on CUBE_DEVICE.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"

program=$1
shift

# expect PATTERN CASE [ARGUMENT...]: the program ends well, and its lines, joined by |, match.
expect() {
  local pattern=$1 said
  shift
  said=$(timeout 600 "$program" "$@" | tr '\n' '|') || fail "$1 ends with status $?, after: $said"
  [[ $said =~ ^$pattern$ ]] || fail "$1 says: $said"
}

if [[ $("$program" thread) == "a thread: "*"is not present"* ]]; then require /nowhere "a driver for $CUBE_DEVICE"; fi

# A GPU's driver may have gone; that is an error that says so.
case $CUBE_DEVICE in
vulkan) late='( gives [0-9]|: [^|]*the process is exiting[^|]*)' child=': [^|]*was forked[^|]*' ;;
cuda) late='( gives [0-9]|: [^|]*(CUDA error|the process is exiting)[^|]*)' child=': [^|]*was forked[^|]*' ;;
*) late=' gives [0-9]' child=' gives 2' ;;
esac

expect "main gives 1\|a late handler$late\|an early handler$late\|a destructor$late\|" exit
expect "a destructor$late\|" first-use
expect "the parent gives 1\|the child$child\|the child's status is 0\|the parent gives 3\|" fork
expect 'a thread gives 1\|a destructor gives 4\|' thread
expect '22 33 22 33 ' plugins "$@"
case $CUBE_DEVICE in
check) expect 'right and bounded\|' kernels 400 ;;
cpu) expect 'compiles\|' deep ;;
esac
