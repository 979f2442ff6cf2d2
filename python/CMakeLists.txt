# The package cubecpp. In a wheel its folder is the prefix of an install. Else it is put together in
# build/lib/python, where `./dev test` has installed nanobind.

cube_public_headers()

if(NOT SKBUILD)
  if(NOT EXISTS ${PROJECT_BINARY_DIR}/python/bin/python)
    return()
  endif()
  set(Python_EXECUTABLE ${PROJECT_BINARY_DIR}/python/bin/python)
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT nanobind_ROOT AND NOT SKBUILD)
  return()
endif()
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_SUPPRESS_WARNINGS native.cpp)
target_link_libraries(_native PRIVATE cube::cube cube_warnings)
if(SKBUILD)
  set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")
  install(TARGETS _native DESTINATION . COMPONENT library)
  return()
endif()

set(package ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/python)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package}/cubecpp)
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} cubecpp/*.py)
foreach(file ${files})
  configure_file(${file} ${package}/${file} COPYONLY)
endforeach()

if(CUBE_BUILD_TESTS)
  nanobind_add_module(fused_norm NB_SUPPRESS_WARNINGS ${PROJECT_SOURCE_DIR}/examples/python/fused_norm.cpp)
  target_link_libraries(fused_norm PRIVATE cube::cube cube_warnings)
  set_target_properties(fused_norm PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
endif()
