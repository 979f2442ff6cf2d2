#include "dsl/callback_body.hpp"
#include "stdlib/shapes.hpp"

#include <cube/stdlib/scheduler.hpp>

namespace cube {

using namespace detail;

namespace {

/// Tiles are gone through a band at a time, and column by column within it.
constexpr u32 band_rows = 2048;

/// These count tiles. A batch's last band may be lower than the others.
enum Divisor : u8 { in_batch, in_band, band_height, last_height };

Var<u32> clusters() { return cast<u32>(min(cube_count() / cluster_dim(), INT32_MAX)); }
Var<u32> own_cluster() { return cast<u32>(min(cube_pos() / cluster_dim(), INT32_MAX)); }

} // namespace

TileSchedule::TileSchedule(const Shape& output, u32 rows, u32 columns, u32 cluster)
    : rows_(rows), columns_(columns), cluster_(cluster) {
  if (output.size() < 2)
    throw Error("a TileSchedule takes an output of two or more axes, not " + to_string(output));
  if (rows == 0 || columns == 0 || cluster == 0 || cluster > 8)
    throw Error("a TileSchedule's tiles are not empty, and its clusters have 1 to 8 cubes");
  Shape tiles = output;
  std::size_t& down = tiles[tiles.size() - 2];
  down = divide_up(down, std::size_t{rows} * cluster);
  tiles.back() = divide_up(tiles.back(), columns);
  const std::size_t total = volume(tiles);
  if (total > INT32_MAX / cluster) {
    throw Error("a TileSchedule has fewer than 2^31 tiles; cut " + to_string(output) +
                " into larger ones");
  }
  down_ = total != 0 ? static_cast<u32>(down) : 1;
  across_ = total != 0 ? static_cast<u32>(tiles.back()) : 1;
  total_ = static_cast<u32>(total);
}

std::array<ExtentArgument, 4> TileSchedule::divisors() const {
  const auto divisor = [](u32 tiles) {
    ExtentArgument argument(tiles, INT32_MAX, 1);
    argument.specializes_one = false;
    return argument;
  };
  const u32 band = std::clamp(band_rows / rows_ / cluster_, 1U, down_);
  return {divisor(down_ * across_), divisor(band * across_), divisor(band),
          divisor((down_ - 1) % band + 1)};
}

Grid TileSchedule::grid(CubeDim dim) const { return {CubeCount{total_ * cluster_}, dim, cluster_}; }

Grid TileSchedule::persistent_grid(const Device& device, CubeDim dim, u32 resident) const {
  const Features& features = device.features();
  const bool is_check = device.name().starts_with("check");
  if (features.compute_capability == 0 && !is_check) return grid(dim);
  const u64 room = is_check ? 2 : std::max<u64>(u64{features.processors} * resident / cluster_, 1);
  return {CubeCount{std::min<u64>(room, total_) * cluster_}, dim, cluster_};
}

Var<u32> TileScheduler::count() const {
  return (total_ - min(own_cluster(), total_) + (clusters() - 1)) / clusters();
}

MatmulPosition TileScheduler::operator[](const Var<u32>& number) const {
  return position(cast<u32>(min(cast<u64>(number) * clusters() + own_cluster(), total_)));
}

void TileScheduler::for_each(const std::function<void(const MatmulPosition&)>& visit,
                             Where where) const {
  cube_for (number, range(own_cluster(), total_, clusters()))
    trace_function(where, [&] { visit(position(number)); });
}

MatmulPosition TileScheduler::position(const Var<u32>& number) const {
  const auto size = [&](Divisor which) { return cast<u32>(divisors_[which].value()); };
  const auto quotient = [&](const Var<u32>& dividend, Divisor which) {
    return cast<u32>(Var<usize>(dividend) / divisors_[which]);
  };
  const Var<u32> batch = quotient(number, in_batch);
  const Var<u32> of_batch = number - batch * size(in_batch);
  const Var<u32> band = quotient(of_batch, in_band);
  const Var<u32> of_band = of_batch - band * size(in_band);
  const Var<bool> is_last = (band + 1) * size(in_band) > size(in_batch);
  const Var<u32> across =
      select(is_last, quotient(of_band, last_height), quotient(of_band, band_height));
  const Var<u32> down = band * size(band_height) + of_band -
                        across * select(is_last, size(last_height), size(band_height));
  return {batch, cast<usize>(down * cluster_dim() + cube_pos_cluster()) * rows_,
          cast<usize>(across) * columns_};
}

void Parameter<TileScheduler>::bind(Binder& binder, const TileSchedule& schedule) {
  binder.comptime(std::tuple(schedule.rows_, schedule.columns_, schedule.cluster_));
  binder.bind<Var<u32>>(schedule.total_);
  binder.bind<Extents>(schedule.divisors());
}

TileScheduler Parameter<TileScheduler>::declare(const TileSchedule& schedule) {
  if (cluster_dim() != schedule.cluster_)
    builder::refuse("the grid's cluster is not the TileSchedule's; launch its grid()", Where());
  return {schedule.rows_, schedule.columns_, cube::declare<Var<u32>>(0),
          cube::declare<Extents>(schedule.divisors())};
}

} // namespace cube
