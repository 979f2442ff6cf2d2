// Each unit loads 16 bytes of its column at a time, which a CPU transposes with few shuffles. A
// register then has the same word of each column, so all decoding, that of scales too, serves a
// whole plane.

#include "stdlib/matmul/columns.hpp"
#include "stdlib/matmul/held_block.hpp"
#include "stdlib/quant/blocks.hpp"
#include "stdlib/quant/codec.hpp"

#include <deque>

namespace cube::detail {
namespace {

using Floats = Var<Vector<f32>>;
using Use = Columns<f32>::Use;
using Bytes = Slice<const u8>;

constexpr u32 part_values = sum_part_bytes / sizeof(f32);

enum class Packing : u8 { none, dense, blocks, fields };

Packing packing_of(const Problem& problem) {
  const AnyOperand& b = problem.weights;
  const DType type = problem.a.type;
  if (problem.has_wide_sums() || (type != DType::f16 && type != DType::bf16 && type != DType::f32))
    return Packing::none;
  if (!b.view) return problem.b.element_stride == 1 ? Packing::dense : Packing::none;
  if (!b.is_transposed) return Packing::none;
  if (b.dense) return b.dense->type != DType::f64 ? Packing::dense : Packing::none;
  if (b.blocks) {
    const BlockFormat& format = b.blocks->format;
    const bool suits = part_values % format.values == 0 && problem.k() % format.values == 0 &&
                       format.bytes >= quad;
    return suits ? Packing::blocks : Packing::none;
  }
  if (!b.tensor) return Packing::none;
  const QuantScheme& scheme = b.tensor->scheme();
  const Shape block = scheme.block();
  const bool has_rows =
      block.size() < 2 ||
      (block.size() == 2 && (b.tensor->shape().size() == 2 || problem.b.count % block[0] == 0));
  const bool suits = scheme.packed_axis() == 0 && problem.k() % (8 * quad / scheme.bits()) == 0 &&
                     has_rows && (block.empty() || block.back() % 16 == 0);
  return suits ? Packing::fields : Packing::none;
}

/// Where the columns start, in any unit of length.
struct Starts {
  BOOST_HANA_DEFINE_STRUCT(Starts, (Var<usize>, last), (Var<usize>, batch_stride),
                           (Var<usize>, stride));

  [[nodiscard]] std::vector<Var<usize>> of(const ColumnPart& part) const {
    std::vector<Var<usize>> all;
    all.reserve(part.columns.size());
    for (const Var<usize>& column : part.columns)
      all.emplace_back(part.batch * batch_stride + min(column, last) * stride);
    return all;
  }
};

/// For a view, whose matrices lie one below the other if they are experts.
auto starts_of_view(const Problem& problem, std::size_t stride) {
  return std::tuple(problem.b.count - 1, problem.weights.ends ? problem.b.count * stride : 0,
                    stride);
}

template <class Make>
std::vector<Floats> for_columns(const ColumnPart& part, Make make) {
  std::vector<Floats> all;
  all.reserve(part.columns.size());
  for (std::size_t i = 0; i < part.columns.size(); ++i) all.push_back(make(i));
  return all;
}

/// Rows that lie a multiple of this apart share one or two sets of the first cache.
constexpr std::size_t crowded_stride = 2048;
constexpr u32 line_words = 16;

struct Dense {
  BOOST_HANA_DEFINE_STRUCT(Dense, (Bytes, bytes), (Starts, starts), (Comptime<DType>, type),
                           (Comptime<bool>, is_crowded));

  static auto argument(const Problem& problem) {
    const Lines& b = problem.b;
    const std::optional<AnyMatrix>& viewed = problem.weights.dense;
    if (problem.weights.view && viewed) {
      const std::size_t stride = problem.k() * size_of(viewed->type);
      return std::tuple(viewed->bytes, starts_of_view(problem, stride), viewed->type,
                        stride % crowded_stride == 0);
    }
    const std::size_t size = size_of(b.type);
    return std::tuple(b.bytes, std::tuple(b.count - 1, b.batch_stride * size, b.line_stride * size),
                      b.type, b.line_stride * size % crowded_stride == 0);
  }

  void for_each(const ColumnPart& part, const Use& use) const {
    dispatch<f16, bf16, f32>(*type, [&]<class F>(F /*zero*/) {
      const u32 words = plane_dim();
      const u32 lanes = words * u32{4 / sizeof(F)};
      const std::vector<Var<usize>> firsts = starts.of(part);
      const auto start = [&](std::size_t i, const Var<u32>& k) -> Var<usize> {
        return firsts[i] + (part.first + k) * sizeof(F);
      };
      const Var<u32> whole = part.length / lanes * lanes;
      // Crowded rows evict each other unless a load takes a whole line. So the second column is
      // read a line ahead, into a ring.
      const bool staggers = *is_crowded && words == line_words / 2 && firsts.size() == 2;
      const u32 lead = staggers ? 2 * lanes : 0;
      const Slice<Vector<u32>> ring = Array<Vector<u32>>(2, words).unchecked();
      const auto read_ahead = [&](const Var<u32>& k) {
        cube_if (k < whole) ring[k / lanes % 2] = words_at(bytes, start(1, k), words);
      };
      for (u32 k = 0; k < lead; k += lanes) read_ahead(k);
      cube_for (k, range(0, whole, lanes)) {
        use(k, for_columns(part, [&](std::size_t i) -> Floats {
              return bit_cast<F>(staggers && i == 1 ? Var<Vector<u32>>(ring[k / lanes % 2])
                                                    : words_at(bytes, start(i, k), words));
            }));
        if (staggers) read_ahead(k + lead);
      }
      cube_for (k, range(whole, part.length)) {
        use(k, for_columns(part, [&](std::size_t i) -> Floats {
              return bytes.unchecked().window(start(i, k), sizeof(F)).template as<F>(1)[0];
            }));
      }
    });
  }
};

struct Blocks {
  using Format = std::tuple<u32, u32, u32, decltype(BlockFormat::decode)>;
  BOOST_HANA_DEFINE_STRUCT(Blocks, (Bytes, bytes), (Starts, starts), (Comptime<Format>, parts));

  static auto argument(const Problem& problem) {
    const BlockSource source = problem.weights.blocks.value_or(BlockSource{});
    const auto [values, size, run, decode, codes] = source.format;
    return std::tuple(source.bytes, starts_of_view(problem, problem.k() / values * size),
                      Format(values, size, run, decode));
  }

  void for_each(const ColumnPart& part, const Use& use) const {
    const BlockFormat format{std::get<0>(*parts), std::get<1>(*parts), std::get<2>(*parts),
                             std::get<3>(*parts)};
    const u32 lanes = std::gcd(format.run, 8U);
    // The values that are decoded without a loop, and so share the work on their scales.
    const u32 together = std::min(format.values, 32U) / lanes;
    const std::vector<Var<usize>> firsts = starts.of(part);
    cube_for (k, range(0, part.length, format.values)) {
      std::deque<HeldBlock> held;
      for (const Var<usize>& first : firsts)
        held.emplace_back(bytes, first + (part.first + k) / format.values * format.bytes,
                          format.bytes);
      cube_for (group, range<u32>(0, format.values / lanes / together)) {
        for (u32 each = 0; each < together; ++each) {
          const Var<u32> number = group * together + each;
          use(k + number * lanes, for_columns(part, [&](std::size_t i) {
                return decode_block(format, held[i].bytes(), number, lanes);
              }));
        }
      }
    }
  }
};

/// Where one or two registers hold every value of a field, a shuffle decodes it.
class FieldDecoder {
public:
  FieldDecoder(const QuantScheme& scheme, const Slice<const f32>& tables)
      : codec_(scheme, tables.unchecked()), bits_(scheme.bits()) {
    const u32 count = 1U << bits_;
    if (scheme.mode() == QuantMode::affine || count > 2 * plane_dim()) return;
    for (u32 first = 0; first < count; first += plane_dim())
      registers_.push_back(
          codec_.decode(splat((unit_pos_plane() + first) % count, 1), splat(0, 1))[0]);
  }

  [[nodiscard]] Floats of(const Var<u32>& word, const Var<f32>& scale, const Var<i32>& zero) const {
    std::vector<Var<f32>> all;
    for (u32 shift = 0; shift < 32; shift += bits_) {
      const Var<u32> rest = word >> shift;
      const auto entry = [&](std::size_t i) {
        return plane_shuffle(registers_[i], rest % plane_dim());
      };
      if (registers_.empty()) {
        all.push_back(codec_.decode(splat(rest % (1U << bits_), 1), splat(zero, 1))[0]);
      } else if (registers_.size() == 1) {
        all.push_back(entry(0));
      } else {
        const Var<f32> low = entry(0);
        const Var<f32> high = entry(1);
        all.emplace_back(select((rest & plane_dim()) == 0, low, high));
      }
    }
    return scaled(concat(all), splat(scale, 1), codec_.least());
  }

private:
  Codec codec_;
  u32 bits_;
  std::vector<Var<f32>> registers_;
};

/// A `QuantizedTensor`. Its starts count rows.
struct PackedFields {
  BOOST_HANA_DEFINE_STRUCT(PackedFields, (Bytes, values), (Bytes, scales), (Bytes, global),
                           (Bytes, zero_points), (Slice<const f32>, tables), (Starts, starts),
                           (Var<usize>, row_bytes), (Var<usize>, row_scales),
                           (Comptime<QuantScheme>, scheme));

  static auto argument(const QuantizedTensor& tensor, const Problem& problem) {
    const QuantizedBuffers& all = tensor.buffers();
    const Shape block = tensor.scheme().block();
    return std::tuple(all.values, all.scales, all.global, all.zero_points, state_of(tensor).tables,
                      starts_of_view(problem, 1), problem.k() * tensor.scheme().bits() / 8,
                      block.empty() ? 0 : divide_up(problem.k(), block.back()), tensor.scheme());
  }

  void for_each(const ColumnPart& part, const Use& use) const {
    const Shape block = scheme->block();
    const std::size_t block_k = block.empty() ? all_of_axis : block.back();
    const std::size_t block_rows = block.size() == 2 ? block[0] : 1;
    const u32 per_word = 32 / scheme->bits();
    const u32 per_quad = 4 * per_word;
    const auto shared = static_cast<u32>(std::gcd<std::size_t>(block_k, per_quad));
    const std::vector<Var<usize>> rows = starts.of(part);
    const FieldDecoder decoder(*scheme, tables);
    const View<const f32> stored = stored_scales(scales, scheme->scale_type());
    const std::optional<Var<f32>> factor = load_global(global, *scheme);

    std::vector<Var<f32>> scale(rows.size());
    std::vector<Var<i32>> zero(rows.size());
    const auto load_scales = [&](const Var<usize>& k) {
      for (std::size_t i = 0; i < rows.size(); ++i) {
        const Var<usize> index = rows[i] / block_rows * row_scales + k / block_k;
        scale[i] = effective_scale(stored.read_unchecked(index), factor)[0];
        if (scheme->mode() == QuantMode::affine) zero[i] = zero_points.unchecked().as<i8>()[index];
      }
    };
    cube_for (k, range(0, part.length, per_quad)) {
      std::vector<Var<Vector<u32>>> words;
      words.reserve(rows.size());
      for (const Var<usize>& row : rows)
        words.push_back(words_at(values, row * row_bytes + (part.first + k) / per_quad * quad, 4));
      for (u32 done = 0; done < per_quad; done += per_word) {
        const Var<usize> place = part.first + k + done;
        if (done % shared == 0)
          cube_if ((block_k == shared) | (k + done == 0) | (place % block_k == 0))
            load_scales(place);
        use(k + done, for_columns(part, [&](std::size_t i) {
              return decoder.of(words[i][done / per_word], scale[i], zero[i]);
            }));
      }
    }
  }
};

/// Calls `visit` with the type of the problem's reader, and its argument.
template <class Visit>
auto with_reader(const Problem& problem, Visit visit) {
  const Packing packing = packing_of(problem);
  if (const auto& tensor = problem.weights.tensor; tensor && packing == Packing::fields)
    return visit(std::type_identity<PackedFields>(), PackedFields::argument(*tensor, problem));
  if (packing == Packing::blocks)
    return visit(std::type_identity<Blocks>(), Blocks::argument(problem));
  return visit(std::type_identity<Dense>(), Dense::argument(problem));
}

} // namespace

bool has_packed_columns(const Problem& problem) { return packing_of(problem) != Packing::none; }

void bind_packed_columns(Binder& binder, const Problem& problem) {
  binder.comptime(packing_of(problem));
  with_reader(problem, [&]<class Reader>(std::type_identity<Reader> /*type*/,
                                         const auto& argument) { binder.bind<Reader>(argument); });
}

Columns<f32> declare_packed_columns(const Problem& problem) {
  return with_reader(
      problem, []<class Reader>(std::type_identity<Reader> /*type*/, const auto& argument) {
        return Columns<f32>{std::bind_front(&Reader::for_each, cube::declare<Reader>(argument))};
      });
}

} // namespace cube::detail
