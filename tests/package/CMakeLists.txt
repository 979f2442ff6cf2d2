# A user's project, built against the installed library. It runs the front end's tests, since
# compilers differ in the order in which they evaluate operands.

cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX)
find_package(cube REQUIRED)
find_package(doctest REQUIRED)

add_executable(user ../support/main.cpp ../language/values.cpp ../runtime/launch.cpp)
# The whole suite is built with clang already.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  foreach(part barriers compounds control functions output parameters refusals)
    target_sources(user PRIVATE ../language/${part}.cpp)
  endforeach()
  target_sources(user PRIVATE ../stdlib/views.cpp)
endif()
target_include_directories(user PRIVATE ..)
target_link_libraries(user PRIVATE cube::cube doctest::doctest)
set_target_properties(user PROPERTIES NO_SYSTEM_FROM_IMPORTED ON)
target_compile_options(user PRIVATE -Wall -Wextra -Wconversion -Wshadow -Werror)

# With -Os, g++ passes arguments otherwise.
add_executable(attention ../../examples/attention.cpp)
target_link_libraries(attention PRIVATE cube::cube)
set_target_properties(attention PROPERTIES NO_SYSTEM_FROM_IMPORTED ON)
target_compile_options(attention PRIVATE -Os -Wall -Wextra -Wconversion -Wshadow -Werror)
