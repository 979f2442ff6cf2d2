// Reads any block format ahead of its use. The format's `decode` runs twice: first only its loads
// are kept, and later it gets those in place of memory. A load inside one of its traced blocks
// cannot be kept, and is made in the second run.

#include "ir/trace/pipelines.hpp"
#include "stdlib/quant/blocks.hpp"
#include "stdlib/tile/narrowing.hpp"
#include "stdlib/tile/weights.hpp"

namespace cube::detail {
namespace {

/// Blocks seldom have a size that keeps their fields aligned. A long run is then loaded as the
/// aligned pairs of words around it, and shifted in registers.
class WideRun {
public:
  explicit WideRun(const BlockRun& run)
      : run_(run), pairs_((run.count + 15 - run.word()) / 8),
        // This form lets neighbouring runs share a pair.
        start_(run.number * run.block_bytes + run.field +
               (run.count % 8 == 0 ? 0 : run.count) * run.index) {}

  [[nodiscard]] bool pays() const { return run_.word() <= 2 && pairs_ < run_.count / run_.word(); }
  [[nodiscard]] std::size_t size() const { return std::size_t{2} * pairs_; }

  [[nodiscard]] Words load(const Slice<const u8>& all) const {
    const auto pairs = all.as<u32>(2);
    const Var<usize> first = start_ / 8 + (run_.count % 8 == 0 ? run_.count / 8 : 0) * run_.index;
    Words words;
    for (u32 i = 0; i < pairs_; ++i) {
      const bool is_needed = 8 * i < run_.count;
      const Var<Vector<u32>> pair =
          pairs[is_needed ? Var<usize>(first + i) : Var<usize>(min(first + i, pairs.len() - 1))];
      words.insert(words.end(), {pair[0], pair[1]});
    }
    return words;
  }

  [[nodiscard]] Var<Vector<u8>> joined(std::span<const Var<u32>> loaded) const {
    const Var<u32> skipped = cast<u32>(start_) % 8;
    const auto word = [&](std::size_t i) -> Var<u32> {
      return select(skipped >= 4, loaded[std::min(i + 1, size() - 1)], loaded[i]);
    };
    Words words;
    for (u32 i = 0; 4 * i < run_.count; ++i)
      words.push_back(byte_permute(word(i), word(i + 1), 0x3210 + skipped % 4 * 0x1111));
    return lanes_of(bit_cast<u8>(concat(words)), 0, run_.count);
  }

private:
  const BlockRun& run_;
  u32 pairs_;
  Var<usize> start_;
};

template <class F>
class BlockReader final : public WeightReader<F> {
public:
  BlockReader(const AnyOperand& weights, const BlockSource& source, const Slice<const u8>& bytes,
              const Var<usize>& k_size)
      : format_(source.format), has_pairs_(has_whole_pairs(source)),
        has_whole_steps_(k_of(weights) % weight_step == 0),
        narrowing_(Narrowing::of(weights, dtype_of<F>)), bytes_(bytes.unchecked()),
        k_size_(cast<u32>(k_size)) {}

  /// The row, and then the loads of each half.
  [[nodiscard]] Words fetch(const Var<usize>& row, const Var<u32>& step) const override {
    Words words{cast<u32>(row)};
    for (const u32 half : {0U, 1U}) {
      (void)values(words[0], step, half, [&](const auto& run) {
        const Words loaded = run.load(bytes_);
        words.insert(words.end(), loaded.begin(), loaded.end());
        return run.joined(loaded);
      });
    }
    return words;
  }

  [[nodiscard]] Var<Vector<F>> decode(const Words& fetched, const Var<u32>& step,
                                      u32 half) const override {
    auto rest = std::span(fetched).subspan(1 + half * (fetched.size() / 2));
    const Var<Vector<f32>> all = values(fetched[0], step, half, [&](const auto& run) {
      return run.joined(std::exchange(rest, rest.subspan(run.size())).first(run.size()));
    });
    const Var<Vector<u32>> pairs = bit_cast<u32>(cast<F>(narrowing_.prepared(all)));
    return bit_cast<F>(select(has_whole_steps_ | (4 * step + quarter() < k_size_ / 32), pairs, 0));
  }

  [[nodiscard]] Var<f32> scaled(const Var<f32>& sum) const override {
    return narrowing_.restored(sum);
  }

private:
  /// `take(run)` gives the bytes of a `BlockRun` or a `WideRun`.
  template <class Take>
  [[nodiscard]] Var<Vector<f32>> values(Var<u32> row, const Var<u32>& step, u32 half,
                                        Take take) const {
    const u32 lanes = std::gcd(format_.run, 16U);
    const u32 parts = format_.values / lanes;
    Var<u32> own = 4 * step + quarter();
    if (!has_whole_steps_) own = min(own, k_size_ / 32 - 1);
    const u32 depth = builder::block_depth(Where());
    std::vector<Var<Vector<f32>>> all;
    for (u32 i = 0; i < 16 / lanes; ++i) {
      // The two parts of a number stay apart where they can, so that equal loads are seen as such.
      const u32 within = half * (16 / lanes) + i;
      const bool has_runs = format_.values % 32 == 0;
      const Var<u32> block = has_runs ? Var<u32>(own / (format_.values / 32))
                                      : Var<u32>((own * (32 / lanes) + within) / parts);
      const Var<u32> part = has_runs ? Var<u32>(own % (format_.values / 32) * (32 / lanes) + within)
                                     : Var<u32>((own * (32 / lanes) + within) % parts);
      const Var<usize> number = Var<usize>(row) * (k_size_ / format_.values) + block;
      const BlockBytes bytes([&](u32 field, const Var<u32>& index, u32 count) {
        const BlockRun run{number, format_.bytes, field, index, count};
        if (builder::block_depth(Where()) != depth) return run.joined(run.load(bytes_));
        const WideRun wide(run);
        return has_pairs_ && wide.pays() ? take(wide) : take(run);
      });
      all.push_back(decode_block(format_, bytes, part, lanes));
    }
    return concat(all);
  }

  BlockFormat format_;
  bool has_pairs_;
  bool has_whole_steps_;
  Narrowing narrowing_;
  Slice<const u8> bytes_;
  Var<u32> k_size_;
};

} // namespace

bool has_whole_pairs(const BlockSource& source) {
  return (memory_of(source.bytes).address | source.bytes.size()) % 8 == 0;
}

template <class F>
Weights<F> block_reader(const AnyOperand& weights, const BlockSource& source,
                        const Slice<const u8>& bytes, const Var<usize>& k_size) {
  return std::make_shared<BlockReader<F>>(weights, source, bytes, k_size);
}

template Weights<f16> block_reader(const AnyOperand&, const BlockSource&, const Slice<const u8>&,
                                   const Var<usize>&);
template Weights<bf16> block_reader(const AnyOperand&, const BlockSource&, const Slice<const u8>&,
                                    const Var<usize>&);

} // namespace cube::detail
