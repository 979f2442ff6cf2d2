find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

cube_program(cube-example-power power.cpp)
cube_program(cube-example-view view.cpp)
cube_program(cube-example-block-format block_format.cpp)
cube_program(cube-example-attention attention.cpp)
# The same without `main`, for the tests and the benchmarks.
add_library(cube_example_attention OBJECT attention.cpp)
target_compile_definitions(cube_example_attention PRIVATE CUBE_EXAMPLE_AS_LIBRARY)
target_include_directories(cube_example_attention INTERFACE .)
target_link_libraries(cube_example_attention PRIVATE cube::cube cube_warnings)

cube_program(cube-demo demo/main.cpp demo/measure.cpp)
target_link_libraries(cube-demo PRIVATE CLI11::CLI11)

find_path(CUBE_PCRE2_INCLUDE pcre2.h REQUIRED)
find_library(CUBE_PCRE2 pcre2-8 REQUIRED)
add_library(cube_llm OBJECT llm/config.cpp llm/main.cpp llm/measure.cpp llm/sequence.cpp
            llm/tokenizer.cpp llm/vocabulary.cpp llm/weights.cpp)
target_include_directories(cube_llm SYSTEM PRIVATE ${CUBE_PCRE2_INCLUDE})
target_link_libraries(cube_llm PUBLIC cube::cube cube_warnings ${CUBE_PCRE2}
                      PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
cube_program(cube-llm llm/ranks.cpp)
target_link_libraries(cube-llm PRIVATE cube_llm)

cube_program(cube-example-save ahead_of_time/save.cpp)
find_package(CUDAToolkit QUIET GLOBAL)
if(TARGET CUDA::cuda_driver)
  add_executable(cube-example-load ahead_of_time/load.cpp)
  target_link_libraries(cube-example-load PRIVATE CUDA::cuda_driver nlohmann_json::nlohmann_json cube_warnings)
  # The path to the toolkit's stub of the driver must not be kept.
  set_target_properties(cube-example-load PROPERTIES SKIP_BUILD_RPATH ON)
  install(TARGETS cube-example-load COMPONENT bundle EXCLUDE_FROM_ALL)
endif()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_FOUND)
  add_executable(cube-example-mpi mpi.cpp)
  target_link_libraries(cube-example-mpi PRIVATE cube::cube MPI::MPI_CXX cube_warnings)
  # The bundle's cube-llm must run without MPI.
  add_executable(cube-llm-mpi llm/ranks.cpp)
  target_compile_definitions(cube-llm-mpi PRIVATE LLM_HAS_MPI)
  target_link_libraries(cube-llm-mpi PRIVATE cube_llm MPI::MPI_CXX)
endif()
