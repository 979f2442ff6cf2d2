find_package(TBB REQUIRED)
# Kernels find its functions by name at run time, and a static archive would lose them.
find_library(CUBE_SLEEF libsleef.so)
if(NOT CUBE_SLEEF)
  message(FATAL_ERROR "cube needs SLEEF as a shared library (Debian: libsleef-dev); build it with "
                      "-DBUILD_SHARED_LIBS=ON, or set CUBE_SLEEF")
endif()
find_path(CUBE_SLEEF_INCLUDE sleef.h REQUIRED)
find_path(CUBE_DLPACK_INCLUDE dlpack/dlpack.h REQUIRED)
find_path(CUBE_VOLK_INCLUDE volk.c REQUIRED)

cube_public_headers()
cube_layer(cube_runtime
  cache/binary_cache.cpp cache/disk.cpp
  devices/absent.cpp devices/backend.cpp devices/device.cpp
  devices/check/async.cpp devices/check/clocks.cpp devices/check/collective.cpp
  devices/check/device.cpp devices/check/evaluate.cpp devices/check/interpreter.cpp
  devices/check/loads.cpp devices/check/mbarrier.cpp devices/check/memory.cpp devices/check/races.cpp
  devices/check/scheduler.cpp devices/check/spin.cpp devices/check/tiles.cpp
  devices/cpu/device.cpp devices/cpu/host.cpp devices/cpu/loader.cpp devices/cpu/threads.cpp
  devices/cuda/device.cpp devices/cuda/driver.cpp devices/cuda/program.cpp devices/cuda/queue.cpp
  devices/vulkan/commands.cpp devices/vulkan/context.cpp devices/vulkan/copy.cpp
  devices/vulkan/device.cpp devices/vulkan/instance.cpp devices/vulkan/memory.cpp
  devices/vulkan/queue.cpp
  graph/recording.cpp
  inspect/dump.cpp inspect/export.cpp inspect/log.cpp inspect/page.cpp inspect/profile.cpp
  launch/binder.cpp launch/grid.cpp launch/indirect.cpp launch/kernel_name.cpp launch/launch.cpp launch/print.cpp
  launch/recompiles.cpp launch/specialize.cpp launch/tensor_map.cpp
  memory/buffer.cpp memory/deferred_release.cpp memory/dlpack.cpp memory/pool.cpp memory/tensor.cpp
  process/exit.cpp
  stream/assertions.cpp stream/failures.cpp stream/footprint.cpp stream/ordering.cpp
  stream/stream.cpp
  tune/autotune.cpp tune/snapshot.cpp)
target_precompile_headers(cube_runtime PRIVATE ${PROJECT_SOURCE_DIR}/ir/upstream.hpp)
set_source_files_properties(devices/cpu/threads.cpp PROPERTIES
  COMPILE_OPTIONS -fno-sanitize=thread SKIP_PRECOMPILE_HEADERS ON)
target_include_directories(cube_runtime SYSTEM PRIVATE ${CUBE_SLEEF_INCLUDE} ${CUBE_VOLK_INCLUDE}
                           ${CUBE_DLPACK_INCLUDE} ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_compile_definitions(cube_runtime PRIVATE CUBE_VERSION="${PROJECT_VERSION}")
target_link_libraries(cube_runtime PUBLIC cube_codegen cube_ir TBB::tbb ${CUBE_SLEEF})

file(READ inspect/page.css page_style)
file(READ inspect/page.js page_script)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS inspect/page.css inspect/page.js)
configure_file(inspect/page_assets.hpp.in generated/page_assets.hpp @ONLY)
