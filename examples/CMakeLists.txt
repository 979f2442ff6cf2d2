find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

cube_program(cube-example-power power.cpp)
cube_program(cube-example-view view.cpp)
cube_program(cube-example-block-format block_format.cpp)

cube_program(cube-demo demo/main.cpp demo/measure.cpp demo/safetensors.cpp)
target_link_libraries(cube-demo PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
