// The host's rounding mode, and its flushing of subnormals, reach nothing.

#include "support/test.hpp"

#include <cube/stdlib/quant_reference.hpp>

#include <cfenv>

using namespace test;

namespace {

/// As `-ffast-math` does when it is linked.
void flush_subnormals() {
#ifdef __x86_64__
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040U);
#else
  u64 control = 0;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  asm volatile("msr fpcr, %0" : : "r"(control | 1U << 24U));
#endif
}

/// `compute(number)` gives the same in each mode as in the default, which comes last.
template <class Compute>
void check_in_all_modes(Compute compute) {
  std::vector<decltype(compute(0))> results;
  for (const int rounding : {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO, FE_TONEAREST}) {
    std::fesetround(rounding);
    flush_subnormals();
    results.push_back(compute(rounding));
    const int after = std::fegetround();
    std::fesetenv(FE_DFL_ENV);
    CHECK(after == rounding);
  }
  const auto wanted = compute(-1);
  for (const auto& result : results) CHECK(result == wanted);
}

template <class T>
void add_all_values(std::vector<u64>& bits) {
  for (u32 code = 0; code < 1U << detail::info(dtype_of<T>).bits; ++code) {
    const T value = T::from_bits(static_cast<BitsOf<T>>(code));
    bits.insert(bits.end(), {std::bit_cast<u32>(f32(value)), std::bit_cast<u64>(f64(value)),
                             T(f32(value)).bits(), value == T() ? 1U : 0U});
  }
}

} // namespace

TEST_CASE("the host's narrow floats convert alike in every float mode") {
  check_in_all_modes([](int /*mode*/) {
    std::vector<u64> bits;
    add_all_values<f16>(bits);
    add_all_values<bf16>(bits);
    add_all_values<e4m3>(bits);
    add_all_values<e5m2>(bits);
    add_all_values<e2m1>(bits);
    add_all_values<ue8m0>(bits);
    return bits;
  });
}

TEST_CASE("arguments, constants and folding are alike in every float mode") {
  const auto kernel = [](Slice<f32> out, Slice<f64> wide, Var<f32> tiny, Var<f32> tenth,
                         Var<f64> large, Comptime<f32> third, Comptime<int> /*mode*/) {
    out[0] = tiny;
    out[1] = tenth;
    out[2] = *third;
    out[3] = 1e-40F;
    out[4] = 0.1;
    out[5] = Var<f32>(1) / 3;
    out[6] = sqrt(Var<f32>(2));
    out[7] = tenth + 0x1p-40F;
    wide[0] = large;
  };
  check_in_all_modes([&](int mode) {
    const Buffer<u32> out = device().zeros<u32>(10);
    launch<kernel>(device(), one_cube(), out.slice(2, 10).as<f32>(), out.slice(0, 2).as<f64>(),
                   1e-40F, 0.1, (i64{1} << 60U) + 1, 0.33333333333333331, mode);
    const std::vector<u32> bits = out.read();
    CHECK(bits[2] == std::bit_cast<u32>(1e-40F));
    return bits;
  });
}

TEST_CASE("quantization and its reference are alike in every float mode") {
  std::vector<f32> values = random_between<f32>(256, -3, 3);
  for (std::size_t i = 128; i < values.size(); ++i) values[i] *= 0x1p-130F;
  const Buffer<f32> there = device().upload(values);
  for (const QuantScheme& scheme :
       {QuantScheme::mxfp4(), QuantScheme::nvfp4(), QuantScheme::nf4()}) {
    check_in_all_modes([&](int /*mode*/) {
      const QuantizedBytes bytes = reference::quantize(values, {2, 128}, scheme);
      CHECK(quantize(device(), there, {2, 128}, scheme).read() == bytes);
      std::vector<u32> bits(bytes.scales.begin(), bytes.scales.end());
      for (const f32 value : reference::dequantize(bytes, {2, 128}, scheme))
        bits.push_back(std::bit_cast<u32>(value));
      return bits;
    });
  }
}

TEST_CASE("a table of weights is traced alike in every float mode") {
  if (!HAS(plane_dim == 32)) return;
  const auto values = tabulate<f32>(128, [](std::size_t i) { return i % 32 == 0 ? 6 : 0.5; });
  const QuantizedTensor weights =
      quantize(device(), device().upload(values), {1, 128}, QuantScheme::mxfp4());
  const TensorBuffer ones(device().upload(std::vector(128, bf16(1))), {1, 128});
  const TensorBuffer sum(device().empty<f32>(1), {1, 1});
  flush_subnormals();
  matmul(device(), ones, transposed(weights), sum,
         {.config = MatmulConfig{MatmulKernel::few_rows, 8, 16, 1, 1, 1, 1}});
  std::fesetenv(FE_DFL_ENV);
  CHECK_SAME(sum.buffer().read(), {86});
}
