cmake_minimum_required(VERSION 3.25)
project(cube VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "An embedded C++ DSL and JIT compiler for GPU and CPU kernels")

option(CUBE_BUILD_TESTS "Build the tests and cube-opt" ${PROJECT_IS_TOP_LEVEL})
option(CUBE_BUILD_EXAMPLES "Build the examples and cube-bench" ${PROJECT_IS_TOP_LEVEL})
option(CUBE_WERROR "Treat warnings as errors" OFF)
set(CUBE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(GNUInstallDirs)
include(cmake/targets.cmake)
include(cmake/llvm.cmake)
find_package(Boost 1.75 REQUIRED)

add_library(cube SHARED)
add_library(cube::cube ALIAS cube)
set_target_properties(cube PROPERTIES LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)
# A wheel holds no links, so it would hold the library three times.
if(NOT SKBUILD)
  set_target_properties(cube PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
else()
  # A RUNPATH would hide the newer libstdc++ that a Python from conda brings for other modules.
  add_link_options(LINKER:--disable-new-dtags)
  target_link_options(cube PRIVATE LINKER:--disable-new-dtags)
endif()
target_compile_features(cube PUBLIC cxx_std_20)
target_link_libraries(cube PUBLIC Boost::headers)
# The disk cache tells builds apart by their id.
target_link_options(cube PRIVATE LINKER:--build-id=sha1
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
# A program may use the library until its very end; see runtime/process/exit.hpp.
target_link_options(cube PRIVATE LINKER:--wrap=__cxa_atexit LINKER:--wrap=__cxa_thread_atexit
  LINKER:-z,nodelete)
# A sanitizer's runtime comes with the program.
if(NOT CUBE_SANITIZE)
  target_link_options(cube PRIVATE LINKER:--no-undefined)
endif()

foreach(layer ir dsl passes codegen runtime stdlib tools)
  add_subdirectory(${layer})
endforeach()
# The folder build/python is the tests' environment.
add_subdirectory(python bindings)

if(CUBE_BUILD_EXAMPLES OR CUBE_BUILD_TESTS)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
if(CUBE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/notices.cmake)
include(cmake/install.cmake)
