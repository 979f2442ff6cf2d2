#include "sequence.hpp"

#include <cube/attention.hpp>

#include <cmath>

namespace llm {

using namespace cube;

namespace {

/// The most tokens that go through the layers together.
constexpr std::size_t most_batch = 512;

/// Looks the tokens up, and counts them.
void embed(View<const f32, Coordinates> table, Slice<const u32> tokens, Slice<f32> states,
           Slice<u32> length, Slice<u64> draws) {
  const Var<usize> i = absolute_pos();
  const Var<usize> width = table.shape()[1];
  cube_if (i < states.len()) states[i] = table[{tokens[i / width], i % width}];
  cube_if (i == 0) {
    length[0] += cast<u32>(tokens.len());
    draws[0] += 1;
  }
}

/// RoPE. A token's `rows` have its queries, keys and values. This turns each pair of the first two,
/// and puts the last two in the cache. A cube takes one head of one token, and a unit one pair.
/// GGUF's pairs are neighbours, and Transformers' lie half a head apart.
template <class F, class Cached>
void rotate(Slice<F> rows, Slice<Cached> cache, Slice<const Vector<f32>> rotations,
            Slice<const u32> length, Comptime<u32> heads, Comptime<u32> key_heads,
            Comptime<bool> has_neighbours) {
  const u32 pairs = cube_dim();
  const Var<usize> head = cube_pos_x();
  const Var<usize> position = length[0] - cube_count_y() + cube_pos_y();
  const Var<u32> first = unit_pos() * (has_neighbours ? 2U : 1U);
  const Var<u32> second = first + (has_neighbours ? 1 : pairs);
  const Var<usize> start = cube_pos() * 2 * pairs;
  const Var<f32> a = rows[start + first];
  const Var<f32> b = rows[start + second];
  const Var<Vector<f32>> turn = rotations[position * pairs + unit_pos()];
  const Var<bool> is_value = head >= heads + key_heads;
  const auto store = [&]<class T>(const Slice<T>& to, const Var<usize>& place) {
    to[place + first] = cast<T>(select(is_value, a, a * turn[0] - b * turn[1]));
    to[place + second] = cast<T>(select(is_value, b, a * turn[1] + b * turn[0]));
  };
  cube_if (head < *heads)
    store(rows, start);
  cube_else
    store(cache, ((head - *heads) * (rotations.len() / pairs) + position) * 2 * pairs);
}

template <class T>
void place_parts(View<const T> parts, View<T> output) {
  cube_if (absolute_pos() < parts.len()) output.write(absolute_pos(), parts[absolute_pos()]);
}

/// Tensor cores take 16 bits, and dense weights are fastest beside their own type.
DType activations_for(const Device& device, const Weights& weights) {
  if (!device.features().mma_f16) return DType::f32;
  const bool takes_bf16 =
      device.features().mma_bf16 && weights.layers[0].out.format_name() != "f16";
  return takes_bf16 ? DType::bf16 : DType::f16;
}

template <class T>
TensorBuffer<T> matrix(const Device& device, std::size_t rows, std::size_t columns) {
  return {device.empty<T>(rows * columns), {rows, columns}};
}

} // namespace

Sequence::Sequence(const Ranks& ranks, const Weights& weights, const Options& options)
    : device_(ranks.device()), all_(ranks.all()), weights_(weights), options_(options),
      activations_(activations_for(device_, weights)), length_(device_.zeros<u32>(1)),
      draws_(device_.zeros<u64>(1)), token_(device_.zeros<u32>(1)) {
  const Config& config = weights.config;
  const std::size_t each = 2 * config.key_heads * options.context * config.head_dim;
  try {
    while (caches_.size() < config.layers) caches_.push_back(device_.empty<u16>(each));
  } catch (const Error& error) {
    throw Error("a context of " + std::to_string(options.context) + " tokens needs " +
                std::to_string(config.layers * each * sizeof(u16) >> 20U) +
                " MiB; choose a smaller --context (" + error.what() + ')');
  }
  std::vector<f32> rotations;
  for (std::size_t position = 0; position < options.context; ++position) {
    for (const f64 frequency : config.frequencies) {
      const f64 angle = static_cast<f64>(position) * frequency;
      rotations.insert(rotations.end(),
                       {static_cast<f32>(std::cos(angle)), static_cast<f32>(std::sin(angle))});
    }
  }
  rotations_ = device_.upload(rotations);
}

template <class F>
void Sequence::with_norm(const TensorBuffer<f32>& states, const Buffer<f32>& weight,
                         auto use) const {
  const NormOptions<f32> options{.weight = weight, .epsilon = weights_.config.epsilon};
  if (!options_.rounds_activations) return use(rms_normed<F>(states, options));
  use(rms_norm(device_, states, 1, options));
}

template <class Input, class C, class... Epilogue>
void Sequence::project(const Input& input, const WeightTensor& weights,
                       const TensorBuffer<C>& output, std::size_t sums_each,
                       const Epilogue&... epilogue) const {
  // A rank computes the columns that it has weights for, and then gets those of the others.
  const std::size_t rows = output.shape()[0];
  const std::size_t width = output.shape()[1];
  const std::size_t own = weights.shape()[0] / sums_each;
  const Buffer<C> from =
      output.buffer().slice(own == width ? 0 : all_.rank() * own, output.buffer().size());
  const TensorBuffer part(from, {rows, own}, output.strides());
  const auto multiply = [&](const auto& left) {
    if constexpr (sizeof...(Epilogue) == 0) {
      matmul(device_, left, transposed(weights), part);
    } else {
      matmul(device_, left, transposed(weights), part, epilogue..., from, width);
    }
  };
  if constexpr (requires { input.buffer(); }) {
    const auto bytes = QuantScheme{}.with_value(QuantValue::q8s).per_block({32});
    options_.rounds_activations ? multiply(quantize(device_, input, bytes)) : multiply(input);
  } else {
    multiply(input);
  }
  if (own == width) return;
  const TensorBuffer parts(device_.empty<C>(output.size()), {all_.ranks(), rows, own});
  all_.all_gather(device_, into_contiguous(device_, part).buffer(), parts.buffer());
  launch<place_parts<C>>(device_, Grid::cover(output.size()), parts.permuted({1, 0, 2}), output);
}

template <class F, class Cached>
Buffer<f32> Sequence::forward(const Buffer<u32>& tokens) const {
  const Config& config = weights_.config;
  const std::size_t count = tokens.size();
  const TensorBuffer x = matrix<f32>(device_, count, config.width);
  const std::size_t all_heads = config.heads + 2 * config.key_heads;
  const TensorBuffer qkv = matrix<F>(device_, count, all_heads * config.head_dim);
  const TensorBuffer mixed = matrix<F>(device_, count, config.heads * config.head_dim);
  const TensorBuffer hidden = matrix<F>(device_, count, config.hidden);

  const auto add = [](Var<f32> sum, MatmulPosition at, Slice<const f32> old, Var<usize> width) {
    return old[at.row * width + at.column] + sum;
  };
  const auto gate = [](Var<f32> sum, MatmulPosition at, Slice<const F> up, Var<usize> width) {
    return sum / (1 + exp(-sum)) * cast<f32>(up[at.row * width + at.column]);
  };
  const auto gated = [](Var<f32> sum, Var<f32> up, MatmulPosition, Slice<const F>, Var<usize>) {
    return sum / (1 + exp(-sum)) * up;
  };
  const auto by_heads = [&](const TensorBuffer<F>& rows) {
    return TensorBuffer(rows.buffer(), {1, config.heads, count, config.head_dim},
                        {0, config.head_dim, rows.shape()[1], 1});
  };

  launch<embed>(device_, Grid::cover(x.size()), weights_.embeddings, tokens, x.buffer(), length_,
                draws_);
  for (std::size_t i = 0; i < config.layers; ++i) {
    const Layer& layer = weights_.layers[i];
    const Buffer<Cached> cache = caches_[i].as<Cached>();
    const auto half = [&](std::size_t which) {
      return TensorBuffer(cache.slice(which * cache.size() / 2, (which + 1) * cache.size() / 2),
                          {1, config.key_heads, options_.context, config.head_dim});
    };
    with_norm<F>(x, layer.attention_norm, [&](const auto& normed) {
      std::size_t first = 0;
      for (const auto& [part, columns] : layer.attention_input) {
        const Buffer<F> from =
            qkv.buffer().slice(std::exchange(first, first + columns), qkv.size());
        project(normed, part, TensorBuffer(from, {count, columns}, qkv.strides()), 1);
      }
    });
    launch<rotate<F, Cached>>(device_, {CubeCount{all_heads, count}, CubeDim{config.head_dim / 2}},
                              qkv.buffer(), cache, rotations_.vectorized(2), length_, config.heads,
                              config.key_heads, config.is_gguf);
    attention(device_, by_heads(qkv), half(0), half(1), by_heads(mixed),
              {.causal = true, .window = config.window, .key_lengths = length_});
    project(mixed, layer.out, x, 1, add);

    with_norm<F>(x, layer.feed_norm, [&](const auto& normed) {
      if (!layer.up) return project(normed, layer.gate, hidden, 2, gated);
      project(normed, *layer.up, hidden, 1);
      project(normed, layer.gate, hidden, 1, gate);
    });
    project(hidden, layer.down, x, 1, add);
  }
  return x.buffer();
}

Buffer<f32> Sequence::forward(const Buffer<u32>& tokens) const {
  return dispatch<f16, bf16, f32>(activations_, [&]<class F>(F /*zero*/) {
    return forward<F, std::conditional_t<sizeof(F) == 2, F, f16>>(tokens);
  });
}

TensorBuffer<f32> Sequence::logits_of(const Buffer<f32>& states) const {
  const Config& config = weights_.config;
  const std::size_t count = states.size() / config.width;
  TensorBuffer logits = matrix<f32>(device_, count, weights_.vocabulary());
  dispatch<f16, bf16, f32>(activations_, [&]<class F>(F /*zero*/) {
    with_norm<F>(TensorBuffer(states, {count, config.width}), weights_.last_norm,
                 [&](const auto& normed) { project(normed, weights_.output, logits, 1); });
  });
  return logits;
}

void Sequence::draw(const Buffer<f32>& states) const {
  const Buffer<f32> last = states.slice(states.size() - weights_.config.width, states.size());
  sample(device_, logits_of(last), token_, {options_.seed, draws_}, options_.sampling);
  // Ranks on different hardware might draw different tokens.
  all_.broadcast(device_, token_);
}

void Sequence::grow(std::size_t count) {
  if (count > options_.context - size_) {
    throw Error("the context is full: " + std::to_string(size_ + count) + " tokens do not fit in " +
                std::to_string(options_.context) + "; this model takes a --context of up to " +
                std::to_string(weights_.config.context));
  }
  size_ += count;
}

void Sequence::append(std::span<const u32> tokens,
                      const std::function<void(const Buffer<f32>&, std::size_t)>& use) {
  if (tokens.empty()) throw Error("the prompt has no tokens");
  if (const u32 last = std::ranges::max(tokens); last >= weights_.vocabulary())
    throw Error("the model has no embedding for token " + std::to_string(last));
  grow(tokens.size());
  while (!tokens.empty()) {
    const auto batch = tokens.first(std::min(tokens.size(), most_batch));
    tokens = tokens.subspan(batch.size());
    use(forward(device_.upload(batch)), tokens.size());
  }
}

std::vector<f32> Sequence::logits(std::span<const u32> tokens, std::size_t wanted) {
  std::vector<f32> all;
  append(tokens, [&](const Buffer<f32>& states, std::size_t later) {
    if (later >= wanted) return;
    const std::size_t kept = std::min((wanted - later) * weights_.config.width, states.size());
    const auto rows = logits_of(states.slice(states.size() - kept, states.size())).buffer().read();
    all.insert(all.end(), rows.begin(), rows.end());
  });
  return all;
}

u32 Sequence::start(std::span<const u32> tokens) {
  append(tokens, [&](const Buffer<f32>& states, std::size_t later) {
    if (later == 0) draw(states);
  });
  return token_.read()[0];
}

u32 Sequence::next() {
  grow(1);
  const auto step = [&] { draw(forward(token_)); };
  // A graph cannot hold what goes between ranks.
  if (!step_ && all_.ranks() == 1) step_ = device_.stream().capture(step);
  step_ ? device_.stream().replay(*step_) : step();
  return token_.read()[0];
}

void Sequence::clear() {
  size_ = 0;
  fill(device_, length_, 0);
}

} // namespace llm
