find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

cube_program(cube-bench harness.cpp main.cpp matmul.cpp memory.cpp quantization.cpp reductions.cpp)
target_link_libraries(cube-bench PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

# cuBLAS is a peer. It is loaded at run time, so only its headers are needed here.
find_path(CUBE_CUBLAS_INCLUDE cublasLt.h HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH
          PATHS /usr/local/cuda PATH_SUFFIXES include)
target_sources(cube-bench PRIVATE cublas.cpp)
target_link_libraries(cube-bench PRIVATE ${CMAKE_DL_LIBS})
if(CUBE_CUBLAS_INCLUDE)
  target_include_directories(cube-bench SYSTEM PRIVATE ${CUBE_CUBLAS_INCLUDE})
endif()
