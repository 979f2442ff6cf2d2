# CTest reads this file. It makes each test case of cube-tests a test of its own, so that a case
# which lacks a feature is reported as a skip.

# add_cases(<name> <program> ARGUMENTS <argument>... [ENVIRONMENT <NAME=value>...])
function(add_cases name program)
  cmake_parse_arguments(PARSE_ARGV 2 given "" "" "ARGUMENTS;ENVIRONMENT")
  set(properties SKIP_RETURN_CODE 77 TIMEOUT 1200)
  execute_process(COMMAND "${program}" ${given_ARGUMENTS} --list-test-cases
                  OUTPUT_VARIABLE listing RESULT_VARIABLE status)
  # One test then shows that the device is absent, or that the program is broken.
  if(NOT status EQUAL 0)
    add_test("${name}" "${program}" ${given_ARGUMENTS})
    set_tests_properties("${name}" PROPERTIES ${properties})
    return()
  endif()

  string(REGEX REPLACE "^.*names\n=+\n(.*)\n=+\n.*$" "\\1" listing "${listing}")
  # These would disturb a CMake list.
  string(REGEX REPLACE "[][;\\]" "_" listing "${listing}")
  string(REPLACE "\n" ";" cases "${listing}")
  set(number 0)
  foreach(case IN LISTS cases)
    math(EXPR number "${number} + 1")
    add_test("${name}: ${case}" "${program}" ${given_ARGUMENTS} --case=${number})
    set_tests_properties("${name}: ${case}" PROPERTIES ${properties}
                         ENVIRONMENT "${given_ENVIRONMENT}" FAIL_REGULAR_EXPRESSION "assertions: +0 ")
  endforeach()
endfunction()
