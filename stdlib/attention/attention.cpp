// Checks attention's arguments, and chooses its kernel.

#include "stdlib/attention/sequence.hpp"
#include "stdlib/matmul/problem.hpp"

namespace cube {

using namespace detail;

namespace {

constexpr std::size_t most_dimension = 256;

using Lengths = std::optional<Slice<const u32>>;

std::optional<Buffer<u32>> numbers_of(const std::optional<SequenceLengths>& lengths) {
  return lengths ? std::optional(lengths->numbers) : std::nullopt;
}

void check_overlap(const AttentionJob& job) {
  const AttentionOptions& options = job.options;
  std::vector<Region> others{region_of(job.q)};
  Binder binder;
  for (const auto& lengths : {options.query_lengths, options.key_lengths})
    binder.bind<Lengths>(numbers_of(lengths));
  if (options.page_table) others.emplace_back(options.page_table->pages.buffer());
  if (job.score != nullptr) job.score->bind(binder);
  for (const auto& more : {job.k.view->regions(), job.v.view->regions(), regions_of(binder)})
    others.insert(others.end(), more.begin(), more.end());
  std::vector<Region> outputs{region_of(job.out)};
  if (options.log_sums) outputs.emplace_back(*options.log_sums);
  for (const Region& output : outputs) {
    for (const Region& other : others)
      refuse_overlap(output, other, "attention", "outputs that overlap no other argument");
    others.push_back(output);
  }
  if (overlaps_itself(outputs[0]))
    throw Error("attention cannot write to a tensor that is broadcast, or whose elements overlap");
}

} // namespace

Shape detail::attention_shape(const Shape& q, const Shape& k, const Shape& v,
                              const AttentionOptions& options) {
  const auto require = [&](bool holds, const char* need) {
    if (holds) return;
    throw Error("attention cannot take q of " + to_string(q) + ", k of " + to_string(k) +
                " and v of " + to_string(v) + ": " + need);
  };
  require(q.size() == 4 && k.size() == 4 && v.size() == 4,
          "each must be batch x heads x tokens x head dimension");
  require(std::equal(k.begin(), k.end() - 1, v.begin()),
          "k and v may differ only in their last axis");
  require(q[3] == k[3], "q and k must have one head dimension");
  require(std::min(q[3], v[3]) >= 1 && std::max(q[3], v[3]) <= most_dimension,
          "a head dimension must be from 1 to 256");
  require(k[1] != 0 ? q[1] % k[1] == 0 : q[1] == 0,
          "the heads of q must be a multiple of those of k");
  std::size_t pages = 1;
  if (options.page_table) {
    const Shape& table = options.page_table->pages.shape();
    require(table.size() == 2 && table[0] == q[0], "a page_table must be batch x pages");
    require(options.key_lengths.has_value(), "a page_table needs key_lengths");
    pages = table[1];
  } else {
    require(q[0] == k[0], "they must have one batch size, unless there is a page_table");
  }
  require(std::max(volume({q[1], q[2]}), volume({k[2], pages})) <= most_tokens,
          "a sequence has up to 2^28 keys, and as many queries in all its heads");
  require(!options.query_lengths || options.query_lengths->numbers.size() == q[0],
          "query_lengths must have a number for each sequence");
  require(!options.key_lengths || options.key_lengths->numbers.size() == q[0],
          "key_lengths must have a number for each sequence");
  require(options.window == SIZE_MAX || options.window <= INT64_MAX,
          "the window must not be negative; 0 is no limit");
  return {q[0], q[1], q[2], v[3]};
}

void detail::attention(const Stream& stream, const AttentionJob& job) {
  dispatch<f16, bf16, f32>(job.q.type, [](auto /*zero*/) {});
  const Shape shape = attention_shape(job.q.shape, job.k.shape, job.v.shape, job.options);
  if (job.out.shape != shape)
    throw Error("this attention gives " + to_string(shape) + ", not " + to_string(job.out.shape));
  if (!std::isfinite(scale_of(job))) throw Error("attention's scale must be finite");
  if (const auto& log_sums = job.options.log_sums)
    check_size("log_sums option", log_sums->size(), volume(shape) / shape[3]);
  if (volume(shape) == 0) return;
  check_overlap(job);
  if (suits_tensor_cores(job, stream.device().features()))
    return attend_on_tensor_cores(stream, job);
  if (suits_decoding(job, stream.device().features())) return attend_for_decoding(stream, job);
  if (suits_blocks(job, stream.device().features())) return attend_in_blocks(stream, job);
  attend_by_planes(stream, job);
}

void Parameter<Batch>::bind(Binder& binder, const AttentionJob& job) {
  const AttentionOptions& options = job.options;
  binder.comptime(std::tuple(options.causal, job.score != nullptr));
  const Shape& q = job.q.shape;
  for (const std::size_t size : {q[1], q[1] / job.k.shape[1], q[2], key_capacity(job)})
    binder.bind<Var<u32>>(size);
  constexpr std::size_t endless = 2 * most_tokens;
  binder.bind<Var<i32>>(options.window == 0 ? endless : std::min(options.window, endless));
  binder.bind<Var<f32>>(scale_of(job));
  binder.bind<Lengths>(numbers_of(options.query_lengths));
  binder.bind<Lengths>(numbers_of(options.key_lengths));
  binder.bind<std::optional<Slice<f32>>>(options.log_sums);
  if (job.score != nullptr) job.score->bind(binder);
}

Batch Parameter<Batch>::declare(const AttentionJob& job) {
  const AttentionOptions& options = job.options;
  const auto size = [] { return cube::declare<Var<u32>>(0); };
  return {size(),
          size(),
          size(),
          size(),
          cube::declare<Var<i32>>(0),
          cube::declare<Var<f32>>(0),
          options.causal,
          cube::declare<Lengths>(numbers_of(options.query_lengths)),
          cube::declare<Lengths>(numbers_of(options.key_lengths)),
          cube::declare<std::optional<Slice<f32>>>(options.log_sums),
          job.score != nullptr ? job.score->declare() : nullptr};
}

} // namespace cube
