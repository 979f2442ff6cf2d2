#!/usr/bin/env bash
# Arguments: the example, cube-llm, and the Python of the tests.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
require "$1" MPI

# Open MPI would refuse root, and more ranks than cores. The ranks talk through shared memory.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
export OMPI_MCA_btl=self,vader OMPI_MCA_plm=isolated
# Of 0 to 1,000,002, odd numbers give 1, multiples of 4 give 0, and the rest 4.
said=$(mpirun -n 2 "$1")
[[ $said == 'squares modulo 8: 250001 500001 0 0 250001 0 0 0, from 2 ranks on '* ]] || fail "$said"
CUBE_DEVICE=cpu "$3" -B "$(dirname "$0")/../llm/made_up.py" "$2" TwoRanks
