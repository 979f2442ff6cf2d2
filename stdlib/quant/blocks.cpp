#include "stdlib/quant/blocks.hpp"
#include "stdlib/shapes.hpp"

namespace cube {
namespace {

void check(const BlockFormat& format) {
  if (format.decode != nullptr && format.bytes != 0 && format.values != 0 && format.run != 0 &&
      format.values % format.run == 0) {
    return;
  }
  throw Error("a block format needs bytes, a decode function, and a run that divides its values");
}

class Blocks final : public ViewSource<f32> {
public:
  Blocks(const Slice<const u8>& bytes, const BlockFormat& format)
      : bytes_(bytes), format_(format) {}

  [[nodiscard]] Extents shape() const override {
    return {Extent(Var<usize>(bytes_.len() / format_.bytes * format_.values), format_.values)};
  }

  [[nodiscard]] Var<Vector<f32>> read(const Coordinates& point, u32 width,
                                      Guards guards) const override {
    const bool guarded = guards == Guards::kept;
    const u32 lanes = std::gcd(width, format_.run);
    const u32 parts = format_.values / lanes;
    const Var<usize> position = guarded ? min(point[0], shape()[0].value() / width) : point[0];
    std::vector<Var<Vector<f32>>> values;
    for (u32 i = 0; i < width / lanes; ++i) {
      const Var<usize> part = position * (width / lanes) + i;
      const Var<usize> number = part / parts;
      const BlockBytes block([&](u32 field, const Var<u32>& index, u32 count) {
        const detail::BlockRun run{number, format_.bytes, field, index, count};
        return run.joined(run.load(guarded ? bytes_ : bytes_.unchecked()));
      });
      values.push_back(detail::decode_block(format_, block, cast<u32>(part % parts), lanes));
    }
    return guarded ? select(contains(point, width), concat(values), 0) : concat(values);
  }

private:
  Slice<const u8> bytes_;
  BlockFormat format_;
};

} // namespace

std::vector<Var<u32>> detail::BlockRun::load(const Slice<const u8>& all) const {
  const u32 size = word();
  const Var<usize> first = number * (block_bytes / size) + index * (count / size) + field / size;
  std::vector<Var<u32>> loaded;
  for (u32 i = 0; i < count / size; ++i) {
    if (size == 1) loaded.emplace_back(all[first + i]);
    if (size == 2) loaded.emplace_back(all.as<u16>()[first + i]);
    if (size < 4) continue;
    const Var<Vector<u32>> words = all.as<u32>(size / 4)[first + i];
    for (u32 lane = 0; lane < words.width(); ++lane) loaded.push_back(words[lane]);
  }
  return loaded;
}

Var<Vector<u8>> detail::BlockRun::joined(std::span<const Var<u32>> loaded) const {
  const Var<Vector<u32>> words = concat(std::vector(loaded.begin(), loaded.end()));
  if (word() == 1) return cast<u8>(words);
  if (word() == 2) return bit_cast<u8>(cast<u16>(words));
  return bit_cast<u8>(words);
}

Var<Vector<f32>> detail::decode_block(const BlockFormat& format, const BlockBytes& block,
                                      const Var<u32>& part, u32 lanes) {
  Var<Vector<f32>> values = format.decode(block, part, lanes);
  if (values.width() == lanes) return values;
  throw Error("a block format's decode must give the " + std::to_string(lanes) +
              " lanes that it is asked for");
}

View<const f32> block_view(const Slice<const u8>& bytes, const BlockFormat& format) {
  check(format);
  return View<const f32>(std::make_shared<Blocks>(bytes, format));
}

void detail::BlockSource::bind(Binder& binder) const {
  binder.comptime(std::tuple(format.values, format.bytes, format.run, format.decode));
  binder.bind<Slice<const u8>>(bytes);
  // `usize` must hold the number of values, which may be above that of the bytes.
  binder.bind<Var<usize>>(bytes.size() / format.bytes * format.values);
}

View<const f32> detail::BlockSource::declare() const {
  const auto blocks = cube::declare<Slice<const u8>>(bytes);
  cube::declare<Var<usize>>(0);
  return block_view(blocks, format);
}

ViewArgument<detail::BlockSource> block_view(const Buffer<u8>& bytes, const Shape& shape,
                                             const BlockFormat& format) {
  check(format);
  const std::string tensor = "a tensor of shape " + detail::to_string(shape);
  if (shape.empty() || shape.back() % format.values != 0)
    throw Error(tensor + " has no rows of whole blocks of " + std::to_string(format.values));
  const std::size_t wanted = detail::volume({detail::volume(shape) / format.values, format.bytes});
  if (bytes.size() != wanted) {
    throw Error(tensor + " needs " + std::to_string(wanted) +
                " bytes of blocks, but the buffer has " + std::to_string(bytes.size()));
  }
  return {{bytes, format}, {shape, std::nullopt, 1}};
}

} // namespace cube
