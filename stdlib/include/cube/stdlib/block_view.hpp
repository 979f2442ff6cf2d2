#pragma once

// Views straight over formats that keep each block's values and scales together, as GGUF's do.

#include <cube/stdlib/view_argument.hpp>

namespace cube {

/// One block's bytes, in a kernel. A field starts at byte `field` of the block, and is an array.
class BlockBytes {
public:
  /// Gives the `index`th run of `count` bytes in a field.
  using Read = std::function<Var<Vector<u8>>(u32 field, const Var<u32>& index, u32 count)>;

  explicit BlockBytes(Read read) : read_(std::move(read)) {}

  /// Element `index` of a field.
  template <class T>
  [[nodiscard]] Var<T> scalar(u32 field, const Var<u32>& index = 0) const {
    return vector<T>(field, index, 1)[0];
  }
  /// `index` counts vectors of `lanes`.
  template <class T>
  [[nodiscard]] Var<Vector<T>> vector(u32 field, const Var<u32>& index, u32 lanes) const {
    return bit_cast<T>(read_(field, index, lanes * u32{sizeof(T)}));
  }

private:
  Read read_;
};

/// Values as `scale * (code - zero) - minimum`. Both floats are under 2^100 in magnitude.
struct BlockCodes { // NOLINT(bugprone-exception-escape): assigning a Var traces, and is not
                    // noexcept
  /// Four signed bytes in each. Codes that are masked to 7 bits or fewer are the fastest.
  Var<Vector<i32>> words;
  /// It is subtracted from each code.
  i8 zero;
  /// It multiplies the difference.
  Var<f32> scale;
  /// It is subtracted last.
  std::optional<Var<f32>> minimum = {};
};

/// How a run of values is stored in a fixed number of bytes.
struct BlockFormat {
  /// The values in a block.
  u32 values;
  /// The bytes of a block.
  u32 bytes;
  /// `decode` is asked for a number of lanes that divides this, which divides `values`.
  u32 run;
  /// The block's values from `part * lanes` on.
  Var<Vector<f32>> (*decode)(const BlockBytes& block, const Var<u32>& part, u32 lanes);
  /// Optionally the same as integers, for 16 or 32 lanes. A CPU multiplies those by activations of
  /// 8 bits.
  BlockCodes (*codes)(const BlockBytes& block, const Var<u32>& part, u32 lanes) = nullptr;
};

// clang-format off
/// The numbers are not those of a GGUF file.
enum class GgufType : u32 {
  q8_0, q4_0, q4_k, q6_k, mxfp4, q4_1, q5_0, q5_1, q2_k, q3_k, q5_k, iq4_nl, iq4_xs, nvfp4,
};
// clang-format on

/// The blocks of a GGUF type.
CUBE_API BlockFormat gguf_format(GgufType type);

/// Every type, by the name that GGUF gives it, such as `"Q4_K"`.
CUBE_API const std::vector<std::pair<std::string, GgufType>>& gguf_types();

namespace detail {

/// The entry of `gguf_types` with this format; null for a user's own.
const std::pair<std::string, GgufType>* gguf_entry_of(const BlockFormat& format);

struct CUBE_API BlockSource {
  void bind(Binder& binder) const;
  [[nodiscard]] View<const f32> declare() const;

  Buffer<u8> bytes;
  BlockFormat format;
};

} // namespace detail

/// The argument for a `View` of floats that are stored in blocks.
using BlockViewArgument = ViewArgument<detail::BlockSource>;

/// `bytes` are the blocks of a row-major tensor of `shape`.
CUBE_API BlockViewArgument block_view(const Buffer<u8>& bytes, const Shape& shape,
                                      const BlockFormat& format);

/// `block_view` for a GGUF type.
inline BlockViewArgument gguf_view(const Buffer<u8>& bytes, const Shape& shape, GgufType type) {
  return block_view(bytes, shape, gguf_format(type));
}

/// The same in a kernel, over all whole blocks of `bytes`.
CUBE_API View<const f32> block_view(const Slice<const u8>& bytes, const BlockFormat& format);

} // namespace cube
