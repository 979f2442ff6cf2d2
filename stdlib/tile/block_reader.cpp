// Reads any block format ahead of its use. The format's `decode` runs twice: first only its loads
// are kept, and later it gets those in place of memory. A load inside one of its traced blocks
// cannot be kept, and is made in the second run.

#include "ir/trace/pipelines.hpp"
#include "stdlib/quant/blocks.hpp"
#include "stdlib/tile/bytes.hpp"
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
        k_size_(cast<u32>(k_size)), codes_(codes_for_floats(format_)) {}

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
    const Var<Vector<u32>> pairs =
        bit_cast<u32>(values(fetched[0], step, half, [&](const auto& run) {
          return run.joined(std::exchange(rest, rest.subspan(run.size())).first(run.size()));
        }));
    return bit_cast<F>(select(has_whole_steps_ | (4 * step + quarter() < k_size_ / 32), pairs, 0));
  }

  [[nodiscard]] Var<Vector<F>> decode_staged(const StagedPiece& piece, u32 span,
                                             const Words& /*beside*/, u32 first) const override {
    return sixteen(
        [&](u32 skipped, u32 lanes) { return part_in(piece, span, first + skipped, lanes); });
  }

  [[nodiscard]] u32 scale_reach(u32 /*span*/) const override {
    return codes_.of != nullptr ? codes_.reach : 0;
  }

  [[nodiscard]] Unscaled<F> unscaled(const StagedPiece& piece, u32 span, const Words& /*beside*/,
                                     u32 first) const override {
    const BlockCodes codes = codes_in(part_in(piece, span, first, 16));
    const auto [bytes, zero] = unsigned_bytes(codes);
    const Var<f32> scale = narrowing_.raised(codes.scale);
    std::optional<Var<f32>> minimum;
    if (codes.minimum) minimum = narrowing_.raised(*codes.minimum);
    if (codes_.is_small || std::is_same_v<F, f16>)
      return {raised_bytes<F>(bytes), whole_base<F> + zero, scale, minimum};
    return {bytes_less<F>(bytes, zero), 0, scale * byte_unit<F>, minimum};
  }

  [[nodiscard]] Var<f32> scaled(const Var<f32>& sum) const override {
    return narrowing_.restored(sum);
  }

private:
  struct Part {
    BlockBytes block;
    Var<u32> number;
  };

  /// The one from a span's `first` on.
  [[nodiscard]] Part part_in(const StagedPiece& piece, u32 span, u32 first, u32 lanes) const {
    const u32 start = first / format_.values * format_.bytes;
    const Var<u32> spans_before = quarter() % std::max(format_.values / span, 1U);
    return {BlockBytes([&piece, start](u32 field, const Var<u32>& index, u32 count) {
              return piece.read(start + field, index, count);
            }),
            spans_before * (span / lanes) + first % format_.values / lanes};
  }

  [[nodiscard]] BlockCodes codes_in(const Part& part) const {
    BlockCodes codes = codes_.of(part.block, part.number, 16);
    if (codes.words.width() == 4) return codes;
    throw Error("a block format's codes must give the 16 lanes that they are asked for");
  }

  /// The codes, and the one that stands for zero.
  [[nodiscard]] std::pair<Var<Vector<u32>>, f32> unsigned_bytes(const BlockCodes& codes) const {
    const i32 raised = codes_.is_small ? 0 : 128;
    return {bit_cast<u32>(codes.words) ^ static_cast<u32>(raised) * 0x01010101U,
            static_cast<f32>(raised + codes.zero)};
  }

  /// `part_at(skipped, lanes)` gives the part of so many lanes that lies so far into the 16.
  template <class PartAt>
  [[nodiscard]] Var<Vector<F>> sixteen(PartAt part_at) const {
    // `f16` has too little range to hold other scales apart from their codes.
    if (codes_.of != nullptr && (std::is_same_v<F, bf16> || narrowing_.group == 0))
      return weights_of(codes_in(part_at(0, 16)));
    const u32 lanes = std::gcd(format_.run, 16U);
    std::vector<Var<Vector<f32>>> all;
    for (u32 skipped = 0; skipped < 16; skipped += lanes) {
      const Part part = part_at(skipped, lanes);
      all.push_back(decode_block(format_, part.block, part.number, lanes));
    }
    return cast<F>(narrowing_.prepared(concat(all)));
  }

  [[nodiscard]] Var<Vector<F>> weights_of(const BlockCodes& codes) const {
    const auto [bytes, zero] = unsigned_bytes(codes);
    // GGUF's weights are all multiples of the least subnormal of `bf16`.
    const auto is_tiny = [&](const Var<f32>& x) {
      return gguf_entry_of(format_) != nullptr ? Var<bool>(false) : is_under(x, 0x1p-126);
    };
    const auto decoded = [&](f32 centre, const Var<bool>& is_lost,
                             const std::optional<Var<f32>>& rest) -> Var<Vector<F>> {
      if (!has_arithmetic<F>()) {
        const Var<Vector<f32>> numbers = cast<f32>(bit_cast<u8>(bytes)) - centre;
        const Var<f32> scale = select(is_lost, INFINITY, codes.scale);
        return rest ? cast<F>(numbers * scale + *rest) : cast<F>(numbers * scale);
      }
      const Var<Vector<F>> numbers = bytes_less<F>(bytes, centre);
      const Var<Vector<F>> scale =
          splat(cast<F>(select(is_lost, INFINITY, codes.scale * byte_unit<F>)), 16);
      if (rest) return fma(numbers, scale, splat(cast<F>(*rest), 16));
      return numbers * scale;
    };
    if (!codes.minimum) {
      // A block of zeros may have the least scale.
      const Var<Vector<u32>> apart = bytes ^ static_cast<u32>(zero) * 0x01010101U;
      const Var<bool> has_weights = (apart[0] | apart[1] | apart[2] | apart[3]) != 0;
      return decoded(zero, is_tiny(codes.scale) & has_weights, std::nullopt);
    }
    // Centred codes lose less by the rounding of the scale and the minimum.
    const Var<f32> rest = codes.scale * codes_.centre - *codes.minimum;
    return decoded(zero + codes_.centre, is_tiny(codes.scale) | is_tiny(rest), rest);
  }

  /// `take(run)` gives the bytes of a `BlockRun` or a `WideRun`.
  template <class Take>
  [[nodiscard]] Var<Vector<F>> values(Var<u32> row, const Var<u32>& step, u32 half,
                                      Take take) const {
    Var<u32> own = 4 * step + quarter();
    if (!has_whole_steps_) own = min(own, k_size_ / 32 - 1);
    const u32 depth = builder::block_depth(Where());
    return sixteen([&](u32 skipped, u32 lanes) {
      // The two parts of a number stay apart where they can, so that equal loads are seen as such.
      const u32 parts = format_.values / lanes;
      const u32 within = (16 * half + skipped) / lanes;
      const bool has_runs = format_.values % 32 == 0;
      const Var<u32> block = has_runs ? Var<u32>(own / (format_.values / 32))
                                      : Var<u32>((own * (32 / lanes) + within) / parts);
      const Var<u32> part = has_runs ? Var<u32>(own % (format_.values / 32) * (32 / lanes) + within)
                                     : Var<u32>((own * (32 / lanes) + within) % parts);
      const Var<usize> number = Var<usize>(row) * (k_size_ / format_.values) + block;
      return Part{BlockBytes([&, number](u32 field, const Var<u32>& index, u32 count) {
                    const BlockRun run{number, format_.bytes, field, index, count};
                    if (builder::block_depth(Where()) != depth) return run.joined(run.load(bytes_));
                    const WideRun wide(run);
                    return has_pairs_ && wide.pays() ? take(wide) : take(run);
                  }),
                  part};
    });
  }

  BlockFormat format_;
  bool has_pairs_;
  bool has_whole_steps_;
  Narrowing narrowing_;
  Slice<const u8> bytes_;
  Var<u32> k_size_;
  FloatCodes codes_;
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
