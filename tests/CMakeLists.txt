find_package(doctest REQUIRED)
find_program(CUBE_FILECHECK FileCheck HINTS ${CUBE_LLVM_BIN} REQUIRED)
find_program(CUBE_PTXAS ptxas HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH
             PATHS /usr/local/cuda PATH_SUFFIXES bin)
find_program(CUBE_CHROMIUM NAMES chromium chromium-browser google-chrome)
find_program(CUBE_GCC g++)
find_program(CUBE_CLANG NAMES clang++-22 clang++)

# cube_test(<name> <command>...): exit status 77 is a skip. With `CONFIGURATIONS Slow` last, it
# runs only under `ctest -C Slow`.
function(cube_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1200
                       ENVIRONMENT_MODIFICATION CUBE_CACHE=set:off)
endfunction()

set(scripts ${CMAKE_CURRENT_SOURCE_DIR}/scripts)
set(python ${PROJECT_BINARY_DIR}/python/bin/python)

# Kernels that run: one program, for every device.

add_library(cube_reference_float OBJECT support/reference_float.cpp)
target_include_directories(cube_reference_float PUBLIC .)
target_link_libraries(cube_reference_float PRIVATE cube::cube cube_warnings cube_llvm)

file(GLOB suites CONFIGURE_DEPENDS check/*.cpp idioms/*.cpp language/*.cpp runtime/*.cpp
     stdlib/*.cpp)
cube_program(cube-tests support/main.cpp ${suites})
target_link_libraries(cube-tests PRIVATE cube_example_attention cube_reference_float doctest::doctest ${CMAKE_DL_LIBS})
target_include_directories(cube-tests SYSTEM PRIVATE ${CUBE_DLPACK_INCLUDE})
# The tests' own code is mostly traced once, so optimizing it would only slow the build.
target_compile_options(cube-tests PRIVATE -O0)
target_precompile_headers(cube-tests PRIVATE support/test.hpp)
set_source_files_properties(support/main.cpp idioms/on_host.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

# cube_cases(<name> <argument of add_cases>...): a test for each test case; see cases.cmake.
function(cube_cases name)
  list(JOIN ARGN "]] [[" arguments)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${name}.cmake)
  file(GENERATE OUTPUT ${script}
       CONTENT "add_cases(${name} [[$<TARGET_FILE:cube-tests>]] [[${arguments}]])\n")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${script})
endfunction()
set_property(DIRECTORY PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_SOURCE_DIR}/cases.cmake)

foreach(device cpu check cuda)
  cube_cases(device/${device} ARGUMENTS --device=${device})
endforeach()
cube_cases(device/check-sm_80 ARGUMENTS --device=check:sm_80
           --source-file=*attention.cpp,*convolution.cpp,*fragments.cpp,*hopper.cpp,*loads.cpp,*pipeline.cpp,*staged_matmul.cpp,*toolkit.cpp)
cube_cases(device/check-sm_75 ARGUMENTS --device=check:sm_75 --source-file=*matrices.cpp)
cube_cases(device/check-8 ARGUMENTS --device=check:8 --source-file=*/attention.cpp,*/sort.cpp)
cube_cases(device/check-rdna3 ARGUMENTS --device=check:rdna3
           --source-file=*matrices.cpp,*quantized_extremes.cpp)
cube_cases(device/check-64 ARGUMENTS --device=check:64 --source-file=*fragments.cpp,*matrices.cpp)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  cube_cases(device/cpu-sse2 ARGUMENTS --device=cpu --source-file=*casts.cpp,*floats.cpp,*planes.cpp,*vectors.cpp
             ENVIRONMENT CUBE_CPU_TARGET=x86-64)
  add_test(NAME all/cpu-sse2 COMMAND cube-tests --device=cpu CONFIGURATIONS Slow)
  set_tests_properties(all/cpu-sse2 PROPERTIES ENVIRONMENT CUBE_CPU_TARGET=x86-64)
endif()
set(emulated storageBuffer8BitAccess,storageBuffer16BitAccess,shaderBufferFloat32AtomicAdd)
cube_cases(device/vulkan ARGUMENTS --device=vulkan ENVIRONMENT CUBE_VULKAN_VALIDATE=1)
cube_cases(device/vulkan-emulated
           ARGUMENTS --device=vulkan --source-file=*atomics.cpp,*memory.cpp,*vectors.cpp
           ENVIRONMENT CUBE_VULKAN_VALIDATE=1 CUBE_VULKAN_DISABLE=${emulated})
cube_cases(device/vulkan-small
           ARGUMENTS --device=vulkan "--test-case=buffers are filled*,convert*,into_contiguous*"
           ENVIRONMENT CUBE_VULKAN_DISABLE=largeWorkgroups)
cube_test(ptxas ${scripts}/assemble.sh ${CUBE_PTXAS} ${CUBE_LIBDEVICE} $<TARGET_FILE:cube-tests>
          $<TARGET_FILE:cube-opt> stdlib)
add_test(NAME ptxas/stdlib CONFIGURATIONS Slow
         COMMAND ${scripts}/assemble.sh ${CUBE_PTXAS} ${CUBE_LIBDEVICE} $<TARGET_FILE:cube-tests>
                 $<TARGET_FILE:cube-opt> language)
set_tests_properties(ptxas/stdlib PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT CUBE_CACHE=off)

# The library's tuned kernels must suit ptxas.

add_executable(cube-tuned-kernels support/tuned_kernels.cpp)
target_link_libraries(cube-tuned-kernels PRIVATE cube::cube cube_example_attention cube_warnings)
set(tuned ${scripts}/tuned.sh ${CUBE_PTXAS} ${CUBE_LIBDEVICE} $<TARGET_FILE:cube-tuned-kernels>)
cube_test(ptxas/tuned ${tuned} sm_90a)
foreach(target 75 80 86 87 89 90 100 100a 103 103a 110 110a 120 120a 121 121a)
  cube_test(ptxas/tuned-sm_${target} ${tuned} sm_${target} CONFIGURATIONS Slow)
endforeach()
add_library(cube_idle_driver MODULE support/idle_driver.cpp)
target_link_libraries(cube_idle_driver PRIVATE cube_warnings)
add_executable(cube-register-operands support/register_operands.cpp)
target_link_libraries(cube-register-operands PRIVATE cube::cube cube_warnings)
cube_test(ptxas/in-flight ${scripts}/in_flight.sh ${CUBE_PTXAS} ${python}
          $<TARGET_FILE:cube-register-operands> $<TARGET_FILE:cube_idle_driver>)

# Random kernels against the check device.

find_package(CLI11 REQUIRED)
cube_program(cube-fuzz fuzz/kernel.cpp fuzz/main.cpp fuzz/program.cpp)
target_link_libraries(cube-fuzz PRIVATE CLI11::CLI11)
cube_test(fuzz/cpu cube-fuzz --count 32)
add_test(NAME fuzz/cpu-long COMMAND cube-fuzz --seed 32 --count 500 CONFIGURATIONS Slow)
# LLVM aborted on these seeds.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  cube_test(fuzz/avx512 cube-fuzz --target sapphirerapids --count 0 --also 20364 20466 21019 21401)
endif()
cube_test(fuzz/aarch64 cube-fuzz --target aarch64 --count 8)
# The script builds this again for AArch64. Here it is for the warnings and the linter.
add_library(cube_fuzz_runner OBJECT fuzz/runner.cpp)
target_link_libraries(cube_fuzz_runner PRIVATE cube_warnings)
cube_test(fuzz/aarch64-qemu ${scripts}/aarch64.sh $<TARGET_FILE:cube-fuzz> ${CUBE_CLANG} 1000
          CONFIGURATIONS Slow)
set_tests_properties(fuzz/aarch64-qemu PROPERTIES TIMEOUT 7200)
# Mesa's or NVIDIA's driver miscompiled these seeds.
cube_test(fuzz/vulkan cube-fuzz --optional --device vulkan:0 --count 12
          --also 25 34 46 96 128 194 215 216 284 342 538 849 1445 3478 3653 3940)
foreach(seed 54000246 54000369 54002028 54002170 54002277 54004230)
  cube_test(fuzz/vulkan-${seed} cube-fuzz --optional --device vulkan:0 --rarity 18 --seed ${seed} --count 1)
endforeach()
foreach(seed 55000076 55000094)
  cube_test(fuzz/vulkan-${seed} cube-fuzz --optional --device vulkan:0 --rarity 6 --seed ${seed} --count 1)
endforeach()
cube_test(fuzz/vulkan-minimal cube-fuzz --optional --device vulkan:0 --seed 40 --count 8
          CONFIGURATIONS Slow)
# ptxas or LLVM miscompiled these seeds' 16-bit registers, loops, rematerialized operands, flags and
# parameters.
cube_test(fuzz/cuda cube-fuzz --optional --device cuda:0 --seed 20000300 --count 100
          --also 716 751 1337 2696 3399 3682 7313097 51011528 51011626 51015787 51018452)
foreach(seed 32000119 32000278 32000458)
  cube_test(fuzz/cuda-${seed} cube-fuzz --optional --device cuda:0 --seed ${seed} --count 1)
endforeach()
foreach(seed 50002088 50003786 50004138 50004530 50005799 50005970 50007160 50008324 50009742)
  cube_test(fuzz/cuda-${seed} cube-fuzz --optional --device cuda:0 --seed ${seed} --count 1 --rarity 18)
endforeach()
# With the cache on, the driver's linker assembles a kernel.
get_directory_property(linked TESTS)
list(FILTER linked INCLUDE REGEX ^fuzz/cuda)
set_tests_properties(${linked} PROPERTIES ENVIRONMENT_MODIFICATION
                     CUBE_CACHE=set:${CMAKE_CURRENT_BINARY_DIR}/fuzz-cache)
cube_test(fuzz/planted cube-fuzz --plant --also 65)
set_tests_properties(fuzz/planted PROPERTIES
  PASS_REGULAR_EXPRESSION "shrinks from [0-9]+ to [1-9] statements: word")

# Vulkan, under the validation layers. They also pass each module through spirv-val.

set_tests_properties(fuzz/vulkan PROPERTIES ENVIRONMENT CUBE_VULKAN_VALIDATE=1)
set_tests_properties(fuzz/vulkan-minimal PROPERTIES ENVIRONMENT
  "CUBE_VULKAN_VALIDATE=1;CUBE_VULKAN_DISABLE=${emulated},shaderFloat64,shaderBufferInt64Atomics")

find_library(CUBE_VULKAN_LOADER vulkan REQUIRED)
foreach(loader losing_loader idle_loader fusing_loader)
  add_library(cube_${loader} MODULE support/${loader}.cpp)
  target_compile_definitions(cube_${loader} PRIVATE CUBE_REAL_LOADER="${CUBE_VULKAN_LOADER}")
  target_link_libraries(cube_${loader} PRIVATE cube_warnings ${CMAKE_DL_LIBS})
endforeach()
add_executable(cube-lost-device support/lost_device.cpp)
target_link_libraries(cube-lost-device PRIVATE cube::cube cube_warnings)
cube_test(vulkan ${scripts}/vulkan.sh $<TARGET_FILE:cube-lost-device>
          $<TARGET_FILE:cube_losing_loader> $<TARGET_FILE:cube-example-power>)
add_executable(cube-fused support/fused.cpp)
target_link_libraries(cube-fused PRIVATE cube::cube cube_warnings)
cube_test(vulkan-fma ${scripts}/vulkan_fma.sh $<TARGET_FILE:cube-fused> $<TARGET_FILE:cube_fusing_loader>)
foreach(family vega20 navi21 gfx1100)
  cube_test(radv/${family} ${scripts}/radv.sh $<TARGET_FILE:cube-tuned-kernels>
            $<TARGET_FILE:cube_idle_loader> ${family} CONFIGURATIONS Slow)
endforeach()

# Other implementations of the formats.

cube_program(cube-convert peers/convert.cpp)
cube_test(peers ${scripts}/python.sh ${python} ${CMAKE_CURRENT_SOURCE_DIR}/peers/compare.py
          $<TARGET_FILE:cube-convert>)
set(model_tests ${scripts}/python.sh ${python} ${CMAKE_CURRENT_SOURCE_DIR}/peers)
cube_test(models/files ${model_tests}/files.py $<TARGET_FILE:cube-convert>)
foreach(device cpu check cuda vulkan)
  cube_test(models/checkpoints-${device} ${model_tests}/checkpoints.py $<TARGET_FILE:cube-convert>)
  set_tests_properties(models/checkpoints-${device} PROPERTIES ENVIRONMENT CUBE_DEVICE=${device})
endforeach()

# The IR and the passes, as text.

file(GLOB texts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ir/*.mlir passes/*.mlir)
foreach(text ${texts})
  cube_test(${text} ${scripts}/run_lines.sh $<TARGET_FILE:cube-opt> ${CUBE_FILECHECK}
            ${CMAKE_CURRENT_SOURCE_DIR}/${text})
endforeach()

cube_test(ir/malformed ${scripts}/malformed.sh $<TARGET_FILE:cube-opt>)

# What users' compilers make of the headers, and of the installed library.

add_subdirectory(refusals)
foreach(compiler GCC CLANG)
  string(TOLOWER ${compiler} name)
  cube_test(package/${name} ${scripts}/package.sh ${CUBE_${compiler}} ${CMAKE_COMMAND}
            ${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/package)
endforeach()
set(adoption ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${CUBE_GCC} ${CUBE_CLANG})
cube_test(adoption/packed ${scripts}/adoption.sh packed ${adoption} CONFIGURATIONS Slow)
# This builds the library twice more.
add_test(NAME adoption/fetched COMMAND ${scripts}/adoption.sh fetched ${adoption} CONFIGURATIONS Slow)
set_tests_properties(adoption/fetched PROPERTIES TIMEOUT 7200 ENVIRONMENT CUBE_CACHE=off)
cube_test(exports ${scripts}/exports.sh $<TARGET_FILE:cube>)

# The manual. The library is only for the warnings and the linter.

add_library(cube_docs_given OBJECT docs/given.cpp)
target_link_libraries(cube_docs_given PRIVATE cube::cube cube_warnings)
cube_test(docs ${scripts}/python.sh ${python} ${CMAKE_CURRENT_SOURCE_DIR}/docs/snippets.py
          ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${CMAKE_COMMAND} ${CUBE_GCC})

# The programs.

cube_test(examples/power cube-example-power)
set_tests_properties(examples/power PROPERTIES
  PASS_REGULAR_EXPRESSION "^0.5 2 4.5 on .*\\.entry power_f32_kernel")
cube_test(examples/view cube-example-view)
set_tests_properties(examples/view PROPERTIES
  PASS_REGULAR_EXPRESSION "^f32: -224 67.2\nq8s: -22[34][.0-9]* 67\\.[0-9]*\n$")
cube_test(examples/block_format cube-example-block-format)
set_tests_properties(examples/block_format PROPERTIES
  PASS_REGULAR_EXPRESSION "^-0.5 0 0.5 -0.5 ... -0.5\n$")
cube_test(examples/attention cube-example-attention)
cube_test(python ${scripts}/python.sh ${python} ${CMAKE_CURRENT_SOURCE_DIR}/python/arrays.py)
set_tests_properties(python PROPERTIES ENVIRONMENT PYTHONPATH=${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/python)
cube_test(examples/mpi ${scripts}/mpi.sh ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/cube-example-mpi
          $<TARGET_FILE:cube-llm> ${python})
set(llm_tests ${scripts}/python.sh ${python} ${CMAKE_CURRENT_SOURCE_DIR}/llm/made_up.py
    $<TARGET_FILE:cube-llm>)
cube_test(llm/files ${llm_tests} Once)
set_tests_properties(llm/files PROPERTIES ENVIRONMENT CUBE_DEVICE=cpu ENVIRONMENT_MODIFICATION
                     CUBE_CACHE=set:${CMAKE_CURRENT_BINARY_DIR}/llm-cache)
foreach(device cpu check cuda vulkan)
  cube_test(llm/${device} ${llm_tests} OnEachDevice)
  set_tests_properties(llm/${device} PROPERTIES ENVIRONMENT CUBE_DEVICE=${device})
endforeach()
cube_test(bench/families ${scripts}/families.sh $<TARGET_FILE:cube-bench> CONFIGURATIONS Slow)
cube_test(demo ${scripts}/demo.sh $<TARGET_FILE:cube-demo>)
cube_test(bench ${scripts}/bench.sh $<TARGET_FILE:cube-bench>)
# Mesa's driver does not fuse, and the benchmarks' checks must allow for that.
cube_test(bench/vulkan cube-bench --device vulkan --megabytes 1 --filter memory/ CONFIGURATIONS Slow)
set_tests_properties(bench/vulkan PROPERTIES SKIP_REGULAR_EXPRESSION "is not present")

add_executable(cube-tuning support/tuning.cpp)
target_link_libraries(cube-tuning PRIVATE cube::cube cube_warnings)
cube_test(tuning ${scripts}/tuning.sh $<TARGET_FILE:cube-tuning>)

cube_program(cube-cached support/cached.cpp)
add_library(cube_failing_disk MODULE support/failing_disk.cpp)
target_link_libraries(cube_failing_disk PRIVATE cube_warnings)
install(TARGETS cube_failing_disk DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT bundle EXCLUDE_FROM_ALL)
foreach(device cpu cuda vulkan)
  cube_test(cache/${device} ${scripts}/cache.sh $<TARGET_FILE:cube-cached>
            $<TARGET_FILE:cube_failing_disk> ${device})
endforeach()

# Saved kernels, and what the compiler shows of its work.

find_package(nlohmann_json REQUIRED)
add_executable(cube-run-spirv exported/run_spirv.cpp)
target_link_libraries(cube-run-spirv PRIVATE ${CUBE_VULKAN_LOADER} nlohmann_json::nlohmann_json cube_warnings)
install(TARGETS cube-run-spirv COMPONENT bundle EXCLUDE_FROM_ALL)
cube_test(exported/spirv ${scripts}/exported.sh spirv $<TARGET_FILE:cube-example-save>
          $<TARGET_FILE:cube-run-spirv>)
cube_test(exported/ptx ${scripts}/exported.sh sm_80 $<TARGET_FILE:cube-example-save>
          ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/cube-example-load)

cube_program(cube-paged page/kernel.cpp)
cube_test(page ${scripts}/python.sh ${python} ${CMAKE_CURRENT_SOURCE_DIR}/page/browse.py
          $<TARGET_FILE:cube-paged> ${CUBE_CHROMIUM})
cube_test(seeing ${scripts}/seeing.sh $<TARGET_FILE:cube-paged> $<TARGET_FILE:cube-info>
          $<TARGET_FILE:cube_idle_driver> ${CUBE_PTXAS} $<TARGET_FILE:cube-process>)

# Threads, long runs, limits and faults.

cube_program(cube-threads support/threads.cpp)
cube_program(cube-strain support/strain.cpp)
foreach(device cpu check cuda vulkan)
  cube_test(threads/${device} cube-threads)
  cube_test(strain/${device} ${scripts}/strain.sh $<TARGET_FILE:cube-strain>)
  set_tests_properties(threads/${device} strain/${device} PROPERTIES ENVIRONMENT CUBE_DEVICE=${device})
endforeach()

cube_program(cube-process process/main.cpp)
target_link_libraries(cube-process PRIVATE ${CMAKE_DL_LIBS})
foreach(factor 2 3)
  add_library(cube_plugin_${factor} MODULE process/plugin.cpp)
  target_compile_definitions(cube_plugin_${factor} PRIVATE FACTOR=${factor})
  target_link_libraries(cube_plugin_${factor} PRIVATE cube::cube cube_warnings)
  install(TARGETS cube_plugin_${factor} DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT bundle
          EXCLUDE_FROM_ALL)
endforeach()
foreach(device cpu check cuda vulkan)
  cube_test(process/${device} ${scripts}/process.sh $<TARGET_FILE:cube-process>
            $<TARGET_FILE:cube_plugin_2> $<TARGET_FILE:cube_plugin_3>)
  # These devices keep 4,096 kernels, so this runs only with `ctest -C Slow`.
  if(NOT device STREQUAL check)
    add_test(NAME process/kernels-${device} COMMAND cube-process kernels 5000 CONFIGURATIONS Slow)
    set_tests_properties(process/kernels-${device} PROPERTIES
      ENVIRONMENT "CUBE_DEVICE=${device};CUBE_CACHE=off" PASS_REGULAR_EXPRESSION "right and bounded"
      SKIP_REGULAR_EXPRESSION "is not present")
  endif()
  set_tests_properties(process/${device} PROPERTIES ENVIRONMENT CUBE_DEVICE=${device})
endforeach()

# The longest tests start first.
set_tests_properties(ptxas fuzz/cpu package/gcc package/clang PROPERTIES COST 100)
