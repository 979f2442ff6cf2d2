# The target cube_llvm: MLIR and LLVM 22 as static archives.
#
# The archives are named directly because the CMake targets of Debian's packages link the shared
# LLVM, which users of libcube would then need.

find_program(CUBE_LLVM_CONFIG NAMES llvm-config-22 llvm-config REQUIRED
             DOC "The llvm-config of an LLVM 22 that includes MLIR")

function(cube_llvm_config result)
  execute_process(COMMAND ${CUBE_LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE text
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${result} ${text} PARENT_SCOPE)
endfunction()

cube_llvm_config(llvm_version --version)
if(NOT llvm_version MATCHES "^22\\.")
  message(FATAL_ERROR "cube needs LLVM 22, but ${CUBE_LLVM_CONFIG} is ${llvm_version}; "
                      "set CUBE_LLVM_CONFIG")
endif()
cube_llvm_config(CUBE_LLVM_BIN --bindir)
cube_llvm_config(CUBE_LLVM_INCLUDE --includedir)
cube_llvm_config(llvm_lib --libdir)
cube_llvm_config(llvm_archives --link-static --libfiles
                 aarch64 nvptx native orcjit passes linker bitreader irreader)
separate_arguments(llvm_archives UNIX_COMMAND "${llvm_archives}")

# The linker takes only the members that are used.
file(GLOB mlir_archives ${llvm_lib}/libMLIR*.a)
list(FILTER mlir_archives EXCLUDE REGEX "libMLIR[A-Za-z]*(Test|CAPI)[^/]*$")
if(NOT mlir_archives)
  message(FATAL_ERROR "cube needs MLIR's static libraries in ${llvm_lib} (Debian: libmlir-22-dev)")
endif()
find_program(CUBE_TBLGEN mlir-tblgen HINTS ${CUBE_LLVM_BIN} REQUIRED)
find_program(CUBE_LLD ld.lld HINTS ${CUBE_LLVM_BIN} NO_DEFAULT_PATH)
find_package(ZLIB REQUIRED)
find_package(Threads REQUIRED)
find_library(CUBE_ZSTD zstd REQUIRED)

add_library(cube_llvm INTERFACE)
target_include_directories(cube_llvm SYSTEM INTERFACE ${CUBE_LLVM_INCLUDE})
# The headers' assertions call functions that a build without them lacks.
cube_llvm_config(llvm_assertions --assertion-mode)
target_compile_definitions(cube_llvm INTERFACE $<$<NOT:$<BOOL:${llvm_assertions}>>:NDEBUG>)
list(JOIN mlir_archives "," mlir_group)
list(JOIN llvm_archives "," llvm_group)
target_link_libraries(cube_llvm INTERFACE "$<LINK_GROUP:RESCAN,${mlir_group},${llvm_group}>"
                      ZLIB::ZLIB ${CUBE_ZSTD} Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(cube_llvm INTERFACE LINKER:--gc-sections LINKER:--as-needed)
if(CUBE_LLD)
  target_link_options(cube_llvm INTERFACE -B${CUBE_LLVM_BIN} -fuse-ld=lld)
endif()
