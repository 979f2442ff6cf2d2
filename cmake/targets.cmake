# How the project's targets are compiled and linked.

find_program(CUBE_CCACHE ccache)
if(CUBE_CCACHE AND PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # ccache takes precompiled headers only with this sloppiness.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
      ${CUBE_CCACHE})
endif()

if(CUBE_SANITIZE)
  # Compiled kernels lack the mark that the check of function types reads.
  add_compile_options(-fsanitize=${CUBE_SANITIZE} -fno-sanitize=function -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_compile_definitions(CUBE_SANITIZED)
  add_link_options(-fsanitize=${CUBE_SANITIZE})
endif()

add_library(cube_warnings INTERFACE)
target_compile_options(cube_warnings INTERFACE
  -Wall -Wextra -Wconversion -Wshadow $<$<BOOL:${CUBE_WERROR}>:-Werror>
  # Host references must round each operation as it is written.
  -ffp-contract=off
  "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")

# cube_layer(<name> <source>...): an object library that becomes part of libcube.
function(cube_layer name)
  add_library(${name} OBJECT ${ARGN})
  set_target_properties(${name} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}
    $<TARGET_PROPERTY:cube,INTERFACE_INCLUDE_DIRECTORIES>)
  # A project that fetches cube may name no build type, and still wants a quick compiler.
  target_compile_options(${name} PRIVATE $<$<CONFIG:>:-O2>)
  target_link_libraries(${name} PRIVATE cube_warnings Boost::headers)
  target_link_libraries(cube PRIVATE $<BUILD_INTERFACE:${name}>)
endfunction()

# cube_public_headers(): publishes the current folder's include/.
function(cube_public_headers)
  target_include_directories(cube PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  install(DIRECTORY include/ TYPE INCLUDE COMPONENT library)
endfunction()

# cube_program(<name> <source>...): a program that uses the public API and travels in the bundle.
function(cube_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE cube::cube cube_warnings)
  set_target_properties(${name} PROPERTIES INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
  install(TARGETS ${name} COMPONENT bundle EXCLUDE_FROM_ALL)
endfunction()
