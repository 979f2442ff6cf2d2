add_executable(cube-opt cube_opt.cpp)
target_link_libraries(cube-opt PRIVATE cube_ir cube_passes cube_codegen cube_warnings)
