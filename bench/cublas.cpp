#include "cublas.hpp"
#include "library.hpp"

#if __has_include(<cublasLt.h>)
#include "driver.hpp"

#include <cublasLt.h>

namespace bench {
namespace {

const Library& cublas_library() {
  static const Library library("libcublasLt.so." + std::to_string(CUBLAS_VER_MAJOR), "cublas");
  return library;
}

#define CUBLAS(name, ...)                                                                          \
  cublas_library().call<decltype(cublasLt##name)>("cublasLt" #name, __VA_ARGS__)

using Memory = std::shared_ptr<void>;

Memory allocate(std::size_t bytes, const void* contents = nullptr) {
  CUdeviceptr address = 0;
  DRIVER(MemAlloc_v2, &address, bytes);
  if (contents != nullptr) DRIVER(MemcpyHtoD_v2, address, contents, bytes);
  return {std::bit_cast<void*>(address),
          [address](void* /*same*/) { DRIVER(MemFree_v2, address); }};
}

/// cuBLAS is column-major, so it computes `transposed(c) = b * transposed(a)`. Its small handles
/// last as long as the process.
class Multiplier {
public:
  Multiplier(const Problem& problem, const std::vector<cube::u8>& a, const std::vector<cube::u8>& b,
             std::size_t sets) {
    enter_first_gpu();
    workspace_ = allocate(workspace_bytes);
    for (std::size_t i = 0; i < sets; ++i)
      sets_.push_back({allocate(b.size(), b.data()), allocate(a.size(), a.data()),
                       allocate(2 * problem.m * problem.n)});

    // cuBLAS gives no bf16 from f16.
    const cudaDataType result = problem.type == cube::DType::f16 ? CUDA_R_16F : CUDA_R_16BF;
    const cudaDataType type = problem.type == cube::DType::e4m3 ? CUDA_R_8F_E4M3 : result;
    const cublasOperation_t turned = CUBLAS_OP_T;
    CUBLAS(Create, &handle_);
    CUBLAS(MatmulDescCreate, &operation_, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    CUBLAS(MatmulDescSetAttribute, operation_, CUBLASLT_MATMUL_DESC_TRANSA, &turned, sizeof turned);
    CUBLAS(MatrixLayoutCreate, &left_, type, problem.k, problem.n, static_cast<int64_t>(problem.k));
    CUBLAS(MatrixLayoutCreate, &right_, type, problem.k, problem.m,
           static_cast<int64_t>(problem.k));
    CUBLAS(MatrixLayoutCreate, &result_, result, problem.n, problem.m,
           static_cast<int64_t>(problem.n));
    cublasLtMatmulPreference_t preference = nullptr;
    int found = 0;
    CUBLAS(MatmulPreferenceCreate, &preference);
    CUBLAS(MatmulPreferenceSetAttribute, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
           &workspace_bytes, sizeof workspace_bytes);
    CUBLAS(MatmulAlgoGetHeuristic, handle_, operation_, left_, right_, result_, result_, preference,
           1, &choice_, &found);
    if (found == 0) throw cube::Error("cuBLAS has no kernel for this matmul");
  }

  void run() {
    const float one = 1;
    const float zero = 0;
    const auto& [left, right, result] = sets_[turn_++ % sets_.size()];
    CUBLAS(Matmul, handle_, operation_, &one, left.get(), left_, right.get(), right_, &zero,
           result.get(), result_, result.get(), result_, &choice_.algo, workspace_.get(),
           workspace_bytes, nullptr);
  }

private:
  /// What NVIDIA recommends for Hopper.
  static constexpr std::size_t workspace_bytes = std::size_t{32} << 20U;

  Memory workspace_;
  std::vector<std::array<Memory, 3>> sets_;
  std::size_t turn_ = 0;
  cublasLtHandle_t handle_ = nullptr;
  cublasLtMatmulDesc_t operation_ = nullptr;
  cublasLtMatrixLayout_t left_ = nullptr;
  cublasLtMatrixLayout_t right_ = nullptr;
  cublasLtMatrixLayout_t result_ = nullptr;
  cublasLtMatmulHeuristicResult_t choice_{};
};

} // namespace

std::map<std::string, Peer> cublas_peer(const Problem& problem, const std::vector<cube::u8>& a,
                                        const std::vector<cube::u8>& b, std::size_t sets) {
  if (!driver_library() || !cublas_library()) return {};
  const auto multiplier = std::make_shared<Multiplier>(problem, a, b, sets);
  return {{"cublas", {[multiplier] { multiplier->run(); }, [] { DRIVER(CtxSynchronize); }}}};
}

} // namespace bench
#else

std::map<std::string, bench::Peer> bench::cublas_peer(const Problem& /*problem*/,
                                                      const std::vector<cube::u8>& /*a*/,
                                                      const std::vector<cube::u8>& /*b*/,
                                                      std::size_t /*sets*/) {
  std::cerr << "cube-bench: it was built without cuBLAS's headers, so that peer is left out\n";
  return {};
}

#endif
