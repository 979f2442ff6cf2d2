find_package(doctest REQUIRED)

add_library(cube_reference_float OBJECT support/reference_float.cpp)
target_include_directories(cube_reference_float PUBLIC .)
target_link_libraries(cube_reference_float PRIVATE cube::cube cube_warnings cube_llvm)

cube_program(cube-tests
  support/main.cpp
  language/casts.cpp language/control.cpp language/floats.cpp language/integers.cpp
  language/memory.cpp language/refusals.cpp language/topology.cpp language/values.cpp
  language/vectors.cpp
  runtime/buffers.cpp runtime/inspect.cpp runtime/launch.cpp
  stdlib/quantize.cpp stdlib/rounding.cpp stdlib/views.cpp)
target_link_libraries(cube-tests PRIVATE cube_reference_float doctest::doctest)
# The tests' own code is mostly traced once, so optimizing it would only slow the build.
target_compile_options(cube-tests PRIVATE -O0)
target_precompile_headers(cube-tests PRIVATE support/test.hpp)
set_source_files_properties(support/main.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
