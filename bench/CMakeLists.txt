find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

cube_program(cube-bench harness.cpp main.cpp memory.cpp quantization.cpp)
target_link_libraries(cube-bench PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
