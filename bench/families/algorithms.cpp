// Sorts, selections, random numbers, and the softmax and norms of very long and very short rows.

#include "family.hpp"

#include <cube/random.hpp>

namespace bench {
namespace {

using namespace cube;
using std::placeholders::_1;

Result with_problem(Result result, const std::string& kind, const Shape& sizes) {
  result.problem = {kind, sizes};
  return result;
}

/// The values of pairs are the keys again. On a CPU the peer sorts a copy, as we do.
Result run_sort(const Settings& settings, std::size_t all_rows, std::size_t whole_length,
                bool has_values) {
  const Device& device = settings.device;
  const std::size_t rows = shrunk(settings, all_rows);
  const std::size_t length = all_rows == 1 ? shrunk(settings, whole_length) : whole_length;
  const TensorBuffer keys(device.empty<u32>(rows * length), {rows, length});
  fill_uniform(device, keys.buffer(), 1, 0, u64{1} << 32U);
  const std::array outputs{device.empty<u32>(keys.size()), device.empty<u32>(keys.size())};
  const auto work_on = [&](const TensorBuffer<u32>& own) -> Work {
    if (!has_values) return [&, own] { sort(device, own, 1, outputs[0]); };
    return [&, own, values = copy_of(device, own)] {
      sort_pairs(device, own, values, 1, outputs[0], outputs[1]);
    };
  };
  work_on(keys)();
  const std::vector<u32> given = keys.buffer().read();
  const std::vector<u32> got = outputs[0].read();
  const auto mixed = [](const std::vector<u32>& numbers) {
    return std::inner_product(numbers.begin(), numbers.end(), numbers.begin(), u32{0});
  };
  check(1, [&](std::size_t /*first*/) {
    return mixed(got) == mixed(given) && (!has_values || outputs[1].read() == got);
  });
  check(got.size(), [&](std::size_t i) { return i % length == 0 || got[i - 1] <= got[i]; });

  Result result = time_in_graph(settings, (has_values ? 16 : 8) * keys.size(),
                                [&] { return work_on(copy_of(device, keys)); });
  if (device.name() == "cpu" && !has_values) {
    std::vector<u32> copy;
    const Work on_host = [&] {
      copy = given;
      for (std::size_t row = 0; row < rows; ++row)
        std::ranges::sort(std::span(copy).subspan(row * length, length));
    };
    result.peers["std::sort"] = compare(device, on_host, {}).seconds;
  }
  return with_problem(result, has_values ? "sort pairs" : "sort keys", keys.shape());
}

/// So many hundredths of the numbers are kept.
Result run_select(const Settings& settings, std::size_t whole_size, std::size_t percent) {
  const Device& device = settings.device;
  const Buffer<f32> numbers = random_buffer<f32>(device, shrunk(settings, whole_size), 1);
  const f32 bound = static_cast<f32>(percent) / 50 - 1;
  const auto is_under = [](Var<f32> x, Var<f32> most) { return x < most; };
  std::vector<f32> wanted = numbers.read();
  std::erase_if(wanted, [&](f32 x) { return x >= bound; });
  check(1, [&](std::size_t /*first*/) {
    return select_if(device, numbers, is_under, bound).read() == wanted;
  });
  const Buffer<f32> output = device.empty<f32>(numbers.size());
  const Buffer<u32> count = device.empty<u32>(1);
  const Result result =
      time_in_graph(settings, 4 * (numbers.size() + wanted.size()), [&]() -> Work {
        return [&, own = copy_of(device, numbers)] {
          select_if(device, own, output, count, is_under, bound);
        };
      });
  return with_problem(result, "select", {numbers.size(), percent});
}

/// `size` is the rows, their length and k.
Result run_top(const Settings& settings, Shape size) {
  const Device& device = settings.device;
  size[0] = shrunk(settings, size[0]);
  const TensorBuffer logits = random_tensor<f32>(device, {size[0], size[1]}, 1);
  const TopK<f32> top = top_k(device, logits, 1, size[2]);
  std::vector<f32> first_row = logits.buffer().slice(0, size[1]).read();
  const std::vector<i64> indices = top.indices.buffer().read();
  std::vector<f32> sorted = first_row;
  std::ranges::sort(sorted, std::greater());
  check(size[2], [&, got = top.values.buffer().read()](std::size_t i) {
    return got[i] == sorted[i] && first_row.at(static_cast<std::size_t>(indices[i])) == got[i];
  });
  const Result result = time_in_graph(settings, 4 * logits.size(), [&]() -> Work {
    return [&, own = copy_of(device, logits)] {
      top_k(device, own, 1, size[2], top.values.buffer(), top.indices.buffer());
    };
  });
  return with_problem(result, "top", size);
}

template <class T>
Result run_random(const Settings& settings, const std::string& kind, std::size_t whole_size) {
  const Device& device = settings.device;
  const std::size_t size = shrunk(settings, whole_size);
  const auto fill_new = [&](const Buffer<T>& out) {
    if (kind == "normal") return fill_normal(device, out, 1);
    kind == "uniform" ? fill_uniform(device, out, 1) : fill_bernoulli(device, out, 1, 0.25);
  };
  const Buffer<T> some = device.empty<T>(1 << 16);
  fill_new(some);
  const std::vector<f64> numbers = read_numbers(some);
  const f64 mean_square =
      std::inner_product(numbers.begin(), numbers.end(), numbers.begin(), 0.0) / 0x1p16;
  const f64 wanted = kind == "normal" ? 1 : kind == "uniform" ? 1.0 / 3 : 0.25;
  check(1, [&](std::size_t /*first*/) { return std::abs(mean_square / wanted - 1) < 0.03; });
  const Result result = time_in_graph(settings, size * sizeof(T), [&]() -> Work {
    return [&, out = device.empty<T>(size)] { fill_new(out); };
  });
  return with_problem(result, "fill " + kind + ' ' + std::string(name_of(dtype_of<T>)), {size});
}

Result run_rows(const Settings& settings, const std::string& kind, Shape shape) {
  const Device& device = settings.device;
  shape[0] = shrunk(settings, shape[0]);
  const auto apply = [&](const TensorBuffer<bf16>& in, const Buffer<bf16>& out) {
    kind == "softmax" ? softmax(device, in, 1, out) : rms_norm(device, in, 1, out);
  };
  const TensorBuffer x = random_tensor<bf16>(device, shape, 1);
  const Buffer<bf16> y = device.empty<bf16>(x.size());
  apply(x, y);
  const std::vector<f64> row = read_numbers(x.buffer().slice(0, shape[1]));
  f64 total = 0;
  for (const f64 number : row) total += kind == "softmax" ? std::exp(number) : number * number;
  check(row.size(), [&, got = read_numbers(y.slice(0, shape[1]))](std::size_t i) {
    const f64 wanted = kind == "softmax"
                           ? std::exp(row[i]) / total
                           : row[i] / std::sqrt(total / static_cast<f64>(row.size()) + 1e-5);
    return std::abs(got[i] - wanted) <= std::abs(wanted) / 250;
  });
  const Result result = time_in_graph(settings, 2 * y.size_bytes(), [&]() -> Work {
    return [&, in = copy_of(device, x), out = copy_of(device, y)] { apply(in, out); };
  });
  return with_problem(result, kind, shape);
}

} // namespace

void add_algorithm_families(std::vector<Benchmark>& all) {
  for (const std::size_t size : {1U << 20U, 1U << 24U, 1U << 27U}) {
    all.push_back({name_with("sort/keys", {size}), std::bind(run_sort, _1, 1, size, false)});
    all.push_back({name_with("sort/pairs", {size}), std::bind(run_sort, _1, 1, size, true)});
    for (const std::size_t percent : {5U, 50U})
      all.push_back(
          {name_with("select/f32", {size, percent}), std::bind(run_select, _1, size, percent)});
    for (const std::string kind : {"uniform", "normal", "bernoulli"}) {
      all.push_back({name_with("random/" + kind + "_f32", {size}),
                     std::bind(run_random<f32>, _1, kind, size)});
      all.push_back({name_with("random/" + kind + "_bf16", {size}),
                     std::bind(run_random<bf16>, _1, kind, size)});
    }
  }
  for (const Shape& shape : {Shape{262144, 64}, {16384, 1000}, {256, 50257}})
    all.push_back(
        {name_with("sort/rows", shape), std::bind(run_sort, _1, shape[0], shape[1], false)});
  for (const Shape& size : {Shape{1, 128256, 50},
                            {64, 128256, 50},
                            {16, 151936, 20},
                            {256, 32000, 256},
                            {8192, 128, 8},
                            {1, 10000000, 100}})
    all.push_back({name_with("topk/f32", size), std::bind(run_top, _1, size)});
  for (const std::string kind : {"softmax", "rms_norm"}) {
    for (const Shape& shape :
         {Shape{1, 152064}, {32, 128256}, {512, 50257}, {602112, 49}, {262144, 128}, {1048576, 8}})
      all.push_back({name_with("rows/" + kind, shape), std::bind(run_rows, _1, kind, shape)});
  }
}

} // namespace bench
