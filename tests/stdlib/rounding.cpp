#include "support/test.hpp"

#include <future>

using namespace test;

namespace {

constexpr std::array scale_types{ScaleType::f32, ScaleType::f16, ScaleType::bf16, ScaleType::ue4m3,
                                 ScaleType::ue8m0};

void round_all(Slice<f32> out, Slice<const f32> in, Comptime<ScaleType> type) {
  cube_if (absolute_pos() < in.len()) out[absolute_pos()] = round_up(in[absolute_pos()], type);
}

/// Every finite value of a narrow scale type, in order.
std::vector<f32> values_of(ScaleType type) {
  switch (type) {
  case ScaleType::f16:
    return tabulate<f32>(0x7C00, [](std::size_t i) { return f16::from_bits(static_cast<u16>(i)); });
  case ScaleType::bf16:
    return tabulate<f32>(0x7F80,
                         [](std::size_t i) { return bf16::from_bits(static_cast<u16>(i)); });
  case ScaleType::ue4m3:
    return tabulate<f32>(0x7F, [](std::size_t i) {
      return std::ldexp(i < 8 ? i : 8 + i % 8, std::max(static_cast<int>(i / 8), 1) - 10);
    });
  default:
    return tabulate<f32>(255,
                         [](std::size_t i) { return std::ldexp(1.0, static_cast<int>(i) - 127); });
  }
}

std::vector<f32> scales_to_round(ScaleType type) {
  std::vector<f32> scales{0, Limits<f32>::denorm_min(), Limits<f32>::max(), infinity};
  for (int n = 1; n <= 16; ++n) {
    for (int e = -26; e <= 7; ++e) scales.push_back(std::ldexp(static_cast<f32>(n) / 16, e));
  }
  for (const f32 factor : {0.75F, 0.999F, 1.0F, 2.0F})
    scales.push_back(round_up(Limits<f32>::max(), type) * factor);
  for (const f32 value : values_of(type)) {
    scales.insert(scales.end(),
                  {value, std::nextafter(value, 0.0F), std::nextafter(value, infinity)});
  }
  return scales;
}

} // namespace

TEST_CASE("round_up gives the least value that is not below the scale") {
  for (const ScaleType type : std::span(scale_types).subspan(1)) {
    const auto values = values_of(type);
    const auto scales = scales_to_round(type);
    CHECK_SAME(
        tabulate<f32>(scales.size(), [&](std::size_t i) { return round_up(scales[i], type); }),
        tabulate<f32>(scales.size(), [&](std::size_t i) {
          return *std::lower_bound(values.begin(), values.end() - 1, scales[i]);
        }));
  }
  CHECK_SAME(tabulate<f32>(5, [](std::size_t i) { return round_up(0.3F, scale_types.at(i)); }),
             {0.3F, 0.300048828125F, 0.30078125F, 0.3125F, 0.5F});
  CHECK(round_up(infinity, ScaleType::f32) == infinity);
  for (const ScaleType type : scale_types) CHECK(std::isnan(round_up(test::nan, type)));
}

TEST_CASE("round_up in a kernel equals the host's") {
  for (const ScaleType type : scale_types) {
    auto scales = scales_to_round(type);
    const auto random = random_bits<f32>(100'000, 7);
    scales.insert(scales.end(), random.begin(), random.end());
    CHECK_SAME(
        (run<round_all, f32>(Grid::cover(scales.size()), scales.size(), device().upload(scales),
                             type)),
        tabulate<f32>(scales.size(), [&](std::size_t i) { return round_up(scales[i], type); }));
  }
}

// Too long for a processor. On a GPU: cube-tests --no-skip --test-case='round_up*'
TEST_CASE("round_up in a kernel equals the host's on all 2^31 patterns" * doctest::skip()) {
  constexpr u32 chunk = 1U << 24U;
  const auto kernel = [](Slice<f32> out, Var<u32> first, Comptime<ScaleType> type) {
    out[absolute_pos()] = round_up(bit_cast<f32>(first + cast<u32>(absolute_pos())), type);
  };
  std::vector<std::future<u64>> parts;
  for (const ScaleType type : scale_types) {
    for (const u32 start : {0U, 1U << 30U}) {
      parts.push_back(std::async(std::launch::async, [=] {
        u64 equal = 0;
        const Buffer<f32> out = device().empty<f32>(chunk);
        for (u32 first = start; first != start + (1U << 30U); first += chunk) {
          launch<kernel>(device(), Grid::cover(chunk), out, first, type);
          const std::vector<u32> got = out.as<u32>().read();
          for (u32 i = 0; i < chunk; ++i)
            equal += got[i] == std::bit_cast<u32>(round_up(std::bit_cast<f32>(first + i), type))
                         ? 1U
                         : 0U;
        }
        return equal;
      }));
    }
  }
  for (auto& part : parts) CHECK(part.get() == 1U << 30U);
}
