# A user's project, built against the installed library. It runs the front end's tests, since
# compilers differ in the order in which they evaluate operands.

cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX)
find_package(cube REQUIRED)
find_package(doctest REQUIRED)

add_executable(user ../support/main.cpp ../language/values.cpp ../language/control.cpp
                    ../language/refusals.cpp ../language/output.cpp ../language/parameters.cpp
                    ../language/barriers.cpp ../runtime/launch.cpp ../stdlib/views.cpp)
target_include_directories(user PRIVATE ..)
target_link_libraries(user PRIVATE cube::cube doctest::doctest)
set_target_properties(user PROPERTIES NO_SYSTEM_FROM_IMPORTED ON)
target_compile_options(user PRIVATE -Wall -Wextra -Wconversion -Wshadow -Werror)

add_executable(attention ../../examples/attention.cpp)
target_link_libraries(attention PRIVATE cube::cube)
set_target_properties(attention PROPERTIES NO_SYSTEM_FROM_IMPORTED ON)
target_compile_options(attention PRIVATE -O1 -Wall -Wextra -Wconversion -Wshadow -Werror)
