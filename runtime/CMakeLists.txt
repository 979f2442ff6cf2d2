find_package(TBB REQUIRED)
find_library(CUBE_SLEEF sleef REQUIRED)
find_path(CUBE_SLEEF_INCLUDE sleef.h REQUIRED)
find_path(CUBE_DLPACK_INCLUDE dlpack/dlpack.h REQUIRED)
find_path(CUBE_VOLK_INCLUDE volk.c REQUIRED)

cube_public_headers()
cube_layer(cube_runtime
  assertions.cpp autotune.cpp backend.cpp binary_cache.cpp binder.cpp buffer.cpp device.cpp disk.cpp
  dlpack.cpp exit.cpp failures.cpp footprint.cpp grid.cpp keeper.cpp kernel_name.cpp launch.cpp
  log.cpp ordering.cpp pool.cpp print.cpp profile.cpp
  recompiles.cpp recording.cpp specialize.cpp stream.cpp tensor.cpp tensor_map.cpp trial.cpp
  inspect/dump.cpp inspect/export.cpp inspect/page.cpp
  check/collective.cpp check/device.cpp check/evaluate.cpp check/interpreter.cpp check/memory.cpp
  check/races.cpp check/spin.cpp
  cpu/device.cpp cpu/host.cpp cpu/loader.cpp cpu/threads.cpp
  cuda/device.cpp cuda/driver.cpp cuda/program.cpp cuda/queue.cpp
  vulkan/commands.cpp vulkan/context.cpp vulkan/copy.cpp vulkan/device.cpp vulkan/instance.cpp vulkan/memory.cpp
  vulkan/queue.cpp)
target_precompile_headers(cube_runtime PRIVATE ${PROJECT_SOURCE_DIR}/ir/upstream.hpp)
set_source_files_properties(cpu/threads.cpp PROPERTIES
  COMPILE_OPTIONS -fno-sanitize=thread SKIP_PRECOMPILE_HEADERS ON)
target_include_directories(cube_runtime SYSTEM PRIVATE ${CUBE_SLEEF_INCLUDE} ${CUBE_VOLK_INCLUDE}
                           ${CUBE_DLPACK_INCLUDE} ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_compile_definitions(cube_runtime PRIVATE CUBE_VERSION="${PROJECT_VERSION}")
target_link_libraries(cube_runtime PUBLIC cube_codegen cube_ir TBB::tbb ${CUBE_SLEEF})

file(READ inspect/page.css page_style)
file(READ inspect/page.js page_script)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS inspect/page.css inspect/page.js)
configure_file(inspect/page_assets.hpp.in generated/page_assets.hpp @ONLY)
