#include "stdlib/quant/weight_state.hpp"
#include "stdlib/shapes.hpp"

namespace cube {

using namespace detail;

namespace {

/// Reads each element from the place where its column is stored.
class Reordered final : public ViewSource<f32> {
public:
  Reordered(SharedSource<f32> stored, const Slice<const u32>& places, const Extent& columns)
      : stored_(std::move(stored)), places_(places.unchecked()), columns_(columns) {}

  [[nodiscard]] Extents shape() const override { return stored_->shape(); }

  [[nodiscard]] Var<Vector<f32>> read(const Coordinates& point, u32 width,
                                      Guards guards) const override {
    const auto gathered = [&] {
      std::vector<Var<Vector<f32>>> lanes;
      for (u32 lane = 0; lane < width; ++lane) {
        const Var<usize> element = point[0] * width + lane;
        const Var<usize> column = element % columns_;
        lanes.push_back(stored_->read({element - column + places_[column]}, 1, Guards::dropped));
      }
      return concat(lanes);
    };
    if (guards == Guards::dropped) return gathered();
    Var<Vector<f32>> values = splat<f32>(0, width);
    cube_if (contains(point, width)) values = gathered();
    return values;
  }

private:
  SharedSource<f32> stored_;
  Slice<const u32> places_;
  Extent columns_;
};

/// Calls `use` with the argument for a flat view of what is stored.
template <class Use>
auto with_source(const WeightState& state, Use use) {
  if (const auto* dense = std::get_if<Floats>(&state.stored)) return dense->visit(use);
  if (const auto* blocks = std::get_if<BlockSource>(&state.stored)) return use(*blocks);
  return use(QuantizedSource{std::get<QuantizedTensor>(state.stored)});
}

ExtentArgument columns_of(const WeightState& state) {
  return {state.shape.back(), volume(state.shape), 1};
}

} // namespace

WeightTensor::WeightTensor(const Floats& dense, const Shape& shape, bool is_contiguous) {
  if (!is_contiguous)
    throw Error("a WeightTensor takes a contiguous tensor; copy this one with into_contiguous");
  Floats exact = dense;
  exact.bytes = dense.bytes.slice(0, volume(shape) * size_of(dense.type));
  state_ = std::make_shared<WeightState>(WeightState{exact, shape});
}

WeightTensor::WeightTensor(const QuantizedTensor& quantized)
    : state_(std::make_shared<WeightState>(WeightState{quantized, quantized.shape()})) {}

WeightTensor::WeightTensor(const Buffer<u8>& blocks, const Shape& shape, const BlockFormat& format)
    : state_(std::make_shared<WeightState>(
          WeightState{source_of(block_view(blocks, shape, format)), shape})) {}

WeightTensor WeightTensor::with_column_order(const Device& device,
                                             const std::vector<u32>& order) const {
  const auto refuse = [&] {
    throw Error("a column order names each column of the shape " + to_string(shape()) + " once");
  };
  if (shape().empty() || order.size() != shape().back()) refuse();
  std::vector<u32> columns = order;
  if (state_->order) columns = state_->order->columns.read();
  std::vector<u32> places(order.size(), UINT32_MAX);
  for (u32 place = 0; place < order.size(); ++place) {
    const u32 column = order[state_->order ? columns[place] : place];
    if (column >= places.size() || places[column] != UINT32_MAX) refuse();
    columns[place] = column;
    places[column] = place;
  }
  WeightState state{state_->stored, shape()};
  if (!std::ranges::is_sorted(columns))
    state.order = {device.upload(columns), device.upload(places)};
  WeightTensor result = *this;
  result.state_ = std::make_shared<WeightState>(std::move(state));
  return result;
}

const Shape& WeightTensor::shape() const& { return state_->shape; }
std::size_t WeightTensor::size() const { return volume(shape()); }

std::size_t WeightTensor::size_bytes() const {
  std::size_t bytes = 0;
  for (const Buffer<u8>& part : state_->buffers()) bytes += part.size();
  return bytes;
}

std::string WeightTensor::format_name() const {
  const std::string note = state_->order ? ", reordered" : "";
  if (const auto* dense = std::get_if<Floats>(&state_->stored))
    return std::string(name_of(dense->type)) + note;
  if (const auto* quantized = std::get_if<QuantizedTensor>(&state_->stored))
    return quantized->scheme().name() + note;
  const BlockFormat& format = std::get<BlockSource>(state_->stored).format;
  if (const auto* entry = gguf_entry_of(format)) return entry->first + note;
  return "blocks of " + std::to_string(format.values) + " values in " +
         std::to_string(format.bytes) + " bytes" + note;
}

WeightViewArgument WeightTensor::view(u32 width) const {
  return {{*this}, {shape(), std::nullopt, width}};
}

QuantizedTensor quantize(const Stream& stream, const WeightTensor& input, const QuantScheme& scheme,
                         const Calibration& calibration) {
  return quantize(stream, dequantize(stream, input), input.shape(), scheme, calibration);
}

std::vector<Buffer<u8>> WeightState::buffers() const {
  if (const auto* dense = std::get_if<Floats>(&stored)) return {dense->bytes};
  if (const auto* blocks = std::get_if<BlockSource>(&stored)) return {blocks->bytes};
  const auto& [values, scales, global, zero_points] = std::get<QuantizedTensor>(stored).buffers();
  return {values, scales, global, zero_points};
}

void WeightSource::bind(Binder& binder) const {
  const WeightState& state = state_of(tensor);
  binder.comptime(state.order.has_value());
  with_source(state, [&]<class Source>(const Source& source) {
    binder.bind<View<const typename StoredIn<Source>::type>>(source);
  });
  if (!state.order) return;
  binder.bind<Slice<const u32>>(state.order->places);
  binder.bind<Extent>(columns_of(state));
}

View<const f32> WeightSource::declare() const {
  const WeightState& state = state_of(tensor);
  View<const f32> stored = with_source(state, []<class Source>(const Source& source) {
    return cube::declare<View<const typename StoredIn<Source>::type>>(source)
        .template converted<f32>();
  });
  if (!state.order) return stored;
  const auto places = cube::declare<Slice<const u32>>(state.order->places);
  return View<const f32>(std::make_shared<Reordered>(stored.source(), places,
                                                     cube::declare<Extent>(columns_of(state))));
}

} // namespace cube
