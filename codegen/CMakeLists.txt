# NVIDIA's Python package nvidia-nvvm: `./dev` unpacks it here, and pip installs it for a wheel.
set(nvvm_package ${PROJECT_BINARY_DIR}/nvvm)
if(SKBUILD)
  execute_process(COMMAND ${Python_EXECUTABLE} -c
                  "import importlib.metadata as m; print(m.distribution('nvidia-nvvm').locate_file(''))"
                  OUTPUT_VARIABLE nvvm_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
set(CUBE_NVVM_PACKAGE ${nvvm_package} PARENT_SCOPE)

find_file(CUBE_LIBDEVICE libdevice.10.bc
  HINTS ${CUDAToolkit_ROOT} ${nvvm_package}/nvidia/cu13 ENV CUDA_HOME ENV CUDA_PATH
  PATHS /usr/local/cuda /usr/lib/cuda /usr/lib/nvidia-cuda-toolkit /opt/cuda
  PATH_SUFFIXES nvvm/libdevice libdevice
  DOC "NVIDIA's math library")

find_package(SPIRV-Tools REQUIRED GLOBAL)

cube_layer(cube_codegen
  census.cpp compile.cpp listing.cpp pipeline.cpp stack.cpp targets.cpp
  llvm/effects.cpp llvm/fatal.cpp llvm/lines.cpp llvm/machine.cpp llvm/operations.cpp
  llvm/pieces.cpp llvm/sinking.cpp
  ptx/accesses.cpp ptx/assembly.cpp ptx/dependent_launch.cpp ptx/emit.cpp ptx/libdevice.cpp
  ptx/operations.cpp ptx/hidden_operands.cpp ptx/rematerialize.cpp ptx/tiles.cpp
  ptx/wgmma_operands.cpp ptx/workarounds.cpp
  host/access.cpp host/bytes.cpp host/control.cpp host/cubes.cpp host/emit.cpp host/memory.cpp
  host/mma.cpp host/operations.cpp host/phases.cpp host/take_turns.cpp host/walks.cpp
  spirv/binary.cpp spirv/emit.cpp spirv/layout_probe.cpp spirv/matrices.cpp spirv/operations.cpp spirv/writer.cpp
  spirv/passes/driver_faults.cpp spirv/passes/emulate_exact.cpp spirv/passes/emulate_integers.cpp
  spirv/passes/hoist_integers.cpp spirv/passes/lower_accesses.cpp spirv/passes/lower_prints.cpp
  spirv/passes/share_calls.cpp)
target_link_libraries(cube_codegen PUBLIC cube_passes cube_ir SPIRV-Tools-static)
target_precompile_headers(cube_codegen PRIVATE llvm/upstream.hpp)

if(CUBE_LIBDEVICE)
  set_source_files_properties(ptx/libdevice.cpp PROPERTIES
    COMPILE_DEFINITIONS CUBE_LIBDEVICE="${CUBE_LIBDEVICE}" OBJECT_DEPENDS ${CUBE_LIBDEVICE}
    SKIP_PRECOMPILE_HEADERS ON)
else()
  message(NOTICE "cube: no libdevice found. Left out: exp, log, sin and the other library math "
                 "on NVIDIA GPUs. All else works there; set CUBE_LIBDEVICE to add them.")
endif()
