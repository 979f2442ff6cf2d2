cube_program(cube-info cube_info.cpp)
install(TARGETS cube-info COMPONENT library)

if(CUBE_BUILD_TESTS)
  add_executable(cube-opt cube_opt.cpp opt_guards.cpp)
  target_link_libraries(cube-opt PRIVATE cube_ir cube_passes cube_codegen cube_warnings)
endif()
