find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

cube_program(cube-bench attention.cpp cpu/peers.cpp cpu/suite.cpp cublas.cpp
             families/algorithms.cpp families/attention.cpp families/family.cpp families/matmul.cpp
             growth/suite.cpp harness.cpp
             jit.cpp main.cpp matmul.cpp memory.cpp nvidia.cpp process.cpp quantization.cpp
             reductions.cpp user/nvcc.cpp user/on_host.cpp user/suite.cpp)
target_link_libraries(cube-bench PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_link_libraries(cube-bench PRIVATE cube_example_attention)
install(FILES peers.py families/cub.cu families/families.py TYPE BIN
        COMPONENT bundle EXCLUDE_FROM_ALL)

# Peers are loaded at run time, so only their headers are needed here.
find_path(CUBE_OPENCL_INCLUDE CL/cl.h REQUIRED)
find_path(CUBE_CUBLAS_INCLUDE cublasLt.h HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH
          PATHS /usr/local/cuda PATH_SUFFIXES include)
target_include_directories(cube-bench SYSTEM PRIVATE ${CUBE_OPENCL_INCLUDE})
if(CUBE_CUBLAS_INCLUDE)
  target_include_directories(cube-bench SYSTEM PRIVATE ${CUBE_CUBLAS_INCLUDE})
endif()

# Some peers are compiled on the machine that runs them, so the program holds their text.
file(READ cpu/openmp.cpp openmp_source)
file(READ cpu/kernels.cl opencl_source)
file(READ user/kernels.cu cuda_source)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cpu/openmp.cpp cpu/kernels.cl
             user/kernels.cu)
configure_file(peer_sources.hpp.in generated/peer_sources.hpp @ONLY)
target_include_directories(cube-bench SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

# Only for the warnings and the linter.
add_library(cube_openmp_peer OBJECT cpu/openmp.cpp)
target_link_libraries(cube_openmp_peer PRIVATE cube_warnings)
target_compile_options(cube_openmp_peer PRIVATE -O0 -fopenmp-simd -Wno-missing-declarations
                       $<$<CXX_COMPILER_ID:Clang>:-Wno-missing-prototypes>)
