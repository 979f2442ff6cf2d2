#include "support/gguf_blocks.hpp"

#include <fstream>
#include <numeric>

using namespace test;

namespace {

namespace fs = std::filesystem;

constexpr std::size_t rows = 8;
constexpr std::size_t columns = 256;

/// Weights, and the values that the host finds in them.
struct Sample {
  WeightTensor weights;
  std::vector<f32> values;
};

template <class F>
Sample dense_sample() {
  const auto values = random_between<F>(rows * columns, -1, 1);
  return {TensorBuffer(device().upload(values), {rows, columns}), {values.begin(), values.end()}};
}

Sample quantized_sample(const QuantScheme& scheme) {
  const auto bytes =
      reference::quantize(random_between<f32>(rows * columns, -1, 1), {rows, columns}, scheme);
  return {QuantizedTensor::upload(device(), bytes, {rows, columns}, scheme),
          reference::dequantize(bytes, {rows, columns}, scheme)};
}

Sample gguf_sample(GgufType type) {
  const std::vector<u8> bytes = ordinary_blocks(type, rows * columns);
  return {{device().upload(bytes), {rows, columns}, type}, reference::dequantize(bytes, type)};
}

Sample reordered(const Sample& sample, u32 step = 37) {
  const auto order =
      tabulate<u32>(columns, [&](std::size_t j) { return (j * step + 5) % columns; });
  std::vector<f32> values(sample.values.size());
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i - i % columns + order[i % columns]] = sample.values[i];
  return {sample.weights.with_column_order(device(), order), values};
}

std::map<std::string, Sample> samples() {
  std::map<std::string, Sample> all;
  for (const Sample& sample :
       {dense_sample<bf16>(), dense_sample<f32>(), quantized_sample(QuantScheme::nvfp4()),
        gguf_sample(GgufType::q5_k), reordered(dense_sample<bf16>()),
        reordered(reordered(quantized_sample(QuantScheme::int4())), 11)})
    all.emplace(sample.weights.format_name(), sample);
  return all;
}

/// `a` by the sample, or by its transpose.
void check_matmul(const Sample& sample, bool is_transposed) {
  const std::size_t k_size = is_transposed ? columns : rows;
  const std::size_t n = is_transposed ? rows : columns;
  // Its columns are strided.
  const auto stored = random_between<bf16>(3 * k_size, -1, 1, 2);
  const auto a = transposed(TensorBuffer(device().upload(stored), {k_size, 3}));
  const TensorBuffer c(device().empty<f32>(3 * n), {3, n});
  if (is_transposed) {
    matmul(device(), a, transposed(sample.weights), c);
  } else {
    matmul(device(), a, sample.weights, c);
  }
  const std::vector<f32> got = c.buffer().read();
  f64 worst = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    f64 sum = 0;
    f64 size = 0;
    for (std::size_t k = 0; k < k_size; ++k) {
      const f64 term = static_cast<f64>(stored[k * 3 + i / n]) *
                       sample.values[is_transposed ? i % n * columns + k : k * columns + i % n];
      sum += term;
      size += std::abs(term);
    }
    const f64 error = std::abs(got[i] - sum) / size;
    if (!(error <= worst)) worst = std::isnan(error) ? 1 : error;
  }
  CHECK(worst < 0x1p-6);
}

/// A folder that is removed again.
struct Scratch {
  Scratch() { fs::create_directory(path); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  fs::path path = fs::temp_directory_path() / ("cube-weights-" + std::to_string(getpid()));
};

} // namespace

TEST_CASE("a WeightTensor of any format is read and multiplied") {
  const auto all = samples();
  CHECK(all.contains("Q5_K"));
  CHECK(all.contains("q4f, f16 per 128, reordered"));
  for (const auto& entry : all) {
    INFO(entry.first);
    CHECK_SAME(dequantize(device(), entry.second.weights).read(), entry.second.values);
    check_matmul(entry.second, true);
  }
  check_matmul(all.at("bf16"), false);
  check_matmul(all.at("bf16, reordered"), false);
}

TEST_CASE("a WeightTensor takes the kernels of what it holds") {
  const TensorBuffer a(device().zeros<bf16>(columns), {1, columns});
  const TensorBuffer c(device().zeros<bf16>(rows), {1, rows});
  const auto configs = [&](const auto& weights) {
    return matmul_configs(device(), a, transposed(weights), c);
  };
  const TensorBuffer dense(device().zeros<bf16>(rows * columns), {rows, columns});
  const auto packed = QuantizedTensor::empty(device(), {rows, columns}, QuantScheme::int4());
  CHECK(configs(WeightTensor(dense)) == configs(dense));
  CHECK(configs(WeightTensor(packed)) == configs(packed));
  CHECK(configs(reordered(quantized_sample(QuantScheme::int4())).weights) == configs(packed));
}

TEST_CASE("reordered weights keep their guards, and bad ones are refused") {
  const Sample sample = reordered(dense_sample<f32>());
  const auto kernel = [](Slice<f32> out, View<const f32> weights) {
    out[0] = weights.read_masked(weights.len(), 7);
    out[1] = weights.read_masked(weights.len() - 1, 7);
  };
  CHECK_SAME((run<kernel, f32>(one_cube(), 2, sample.weights)), {7, sample.values.back()});
  CHECK_REFUSED("names each column", sample.weights.with_column_order(device(), {0, 1}));
  for (const u32 column : {0U, 256U}) {
    CHECK_REFUSED("names each column",
                  sample.weights.with_column_order(device(), std::vector<u32>(columns, column)));
  }
  const Buffer<f32> last = device().empty<f32>(columns);
  dequantize(device(), sample.weights.view().sliced({rows - 1, 0}, {1, columns}), last);
  CHECK_SAME(last.read(), {sample.values.end() - columns, sample.values.end()});
  CHECK(WeightTensor().size() == 0);
  CHECK_REFUSED("into_contiguous",
                WeightTensor(transposed(TensorBuffer(device().zeros<f32>(6), {2, 3}))));
  CHECK_REFUSED("does not fill", dequantize(device(), sample.weights, device().empty<f32>(1)));
}

TEST_CASE("saved weights come back the same") {
  const Scratch folder;
  auto all = samples();
  all.emplace("table/\"é\"", quantized_sample(QuantScheme::nf4()));
  all.emplace("affine", quantized_sample(QuantScheme{}
                                             .with_value(QuantValue::q2f)
                                             .with_store(QuantStore::packed_u32, 1)
                                             .with_mode(QuantMode::affine)
                                             .per_tensor(ScaleType::bf16)));
  all.emplace("empty", Sample{TensorBuffer(device().empty<f16>(0), {0, 3}), {}});
  std::map<std::string, WeightTensor> weights;
  for (const auto& [name, sample] : all) weights.emplace(name, sample.weights);
  const Metadata metadata{{"by", "a test"},
                          {"a.size", 576},
                          {"tied", true},
                          {"limits", std::vector<f64>{1, HUGE_VAL}},
                          {"words", std::vector<std::string>{"a", ""}}};
  save_weights(folder.path / "own.safetensors", weights, metadata);
  for (const auto& [key, value] : ModelFile(folder.path).metadata()) {
    const bool is_same = metadata.at(key) == value;
    CHECK(is_same);
  }

  const ModelFile model(folder.path);
  CHECK(model.text("by") == "a test");
  CHECK(model.flag("tied"));
  CHECK(model.metadata().size() == metadata.size());
  CHECK(model.weight_names().size() == all.size());
  // The file that is open may be replaced.
  save_weights(folder.path / "own.safetensors", {});
  for (const auto& entry : all) {
    INFO(entry.first);
    const WeightTensor loaded = model.load(device(), entry.first);
    CHECK(loaded.shape() == entry.second.weights.shape());
    CHECK(loaded.format_name() == entry.second.weights.format_name());
    CHECK_SAME(dequantize(device(), loaded).read(), entry.second.values);
  }
  CHECK_SAME(model.read<f32>("f32", 3, 5), {all.at("f32").values[3], all.at("f32").values[4]});
  CHECK_REFUSED("of type F32, not i32", model.read<i32>("f32"));
  CHECK_REFUSED("not those from 5 up to 3", model.read<f32>("f32", 5, 3));
  CHECK_REFUSED("has no weights \"afine\"; did you mean \"affine\"", model.load(device(), "afine"));
  CHECK_REFUSED("take it with read()", model.load(device(), "affine:scales"));
  CHECK_REFUSED("that is a text, not an integer", model.integer("by"));
  CHECK_REFUSED("no config.json beside its tensors; did you mean \"a.size\"",
                model.integer("size"));
}

TEST_CASE("a save that fails leaves the old file") {
  const Scratch folder;
  const fs::path path = folder.path / "own.safetensors";
  std::ofstream(path) << "old";
  const WeightTensor packed = quantized_sample(QuantScheme::int4()).weights;
  BlockFormat own = gguf_format(GgufType::q8_0);
  own.bytes = 36;
  CHECK_REFUSED("\"a:scales\" is taken", save_weights(path, {{"a", packed}, {"a:scales", packed}}));
  CHECK_REFUSED("is taken", save_weights(path, {{"__metadata__", packed}}));
  CHECK_REFUSED("must be UTF-8", save_weights(path, {{"\xFF", packed}}));
  CHECK_REFUSED("for itself", save_weights(path, {}, {{"cube.version", "0"}}));
  CHECK_REFUSED("cannot store the decode function",
                save_weights(path, {{"a", WeightTensor(device().zeros<u8>(36), {32}, own)}}));
  CHECK_REFUSED("cannot be written: No such file", save_weights(folder.path / "no" / "file", {}));
  CHECK_REFUSED("not a regular file", save_weights(folder.path, {}));
  CHECK_REFUSED("name of a GGUF file", save_weights(folder.path / "a.gguf", {}));
  CHECK(fs::file_size(path) == 3);
  CHECK(std::distance(fs::directory_iterator(folder.path), {}) == 1);
}

TEST_CASE("a read past a view names the line that reads") {
  if (!has(on_check(), "the check device")) return;
  const auto flat = [](Slice<f32> out, View<const f32> weights, Var<usize> i) {
    const Var<usize> past = i * columns;
    here(1);
    out[0] = weights[past];
  };
  const auto by_axes = [](Slice<f32> out, View<const f32, Coordinates> weights, Var<usize> i) {
    const Coordinates past{i, 0};
    here(1);
    out[0] = weights.read(past);
  };
  for (const Sample& sample : {dense_sample<bf16>(), gguf_sample(GgufType::q4_0),
                               quantized_sample(QuantScheme::nvfp4())}) {
    std::string said = refusal([&] { run<flat, f32>(one_cube(), 1, sample.weights, rows); });
    CHECK_CONTAINS(said, "weights.cpp:" + show(marked_line) + ')');
    said = refusal([&] { run<by_axes, f32>(one_cube(), 1, sample.weights, rows); });
    CHECK_CONTAINS(said, "weights.cpp:" + show(marked_line) + ')');
  }
}
