#include "dsl/callback_body.hpp"
#include "ir/trace/pipelines.hpp"
#include "stdlib/shapes.hpp"

#include <cube/stdlib/scheduler.hpp>

namespace cube {

using namespace detail;

namespace {

/// Tiles are gone through a band at a time, and column by column within it.
constexpr u32 band_rows = 2048;

/// These count tiles. A batch's last band may be lower than the others.
enum Divisor : u8 { in_batch, in_band, band_height, last_height };

ExtentArgument divisor(u32 tiles) {
  ExtentArgument argument(tiles, INT32_MAX, 1);
  argument.specializes_one = false;
  return argument;
}

Var<u32> clusters() { return cast<u32>(min(cube_count() / cluster_dim(), INT32_MAX)); }
Var<u32> own_cluster() { return cast<u32>(min(cube_pos() / cluster_dim(), INT32_MAX)); }

/// A visit is a row of tiles for one group. A group's visits form bands, and each visit has a
/// vector with these lanes. One more visit lies outside the output, and `visits[0]` counts the
/// others.
enum VisitLane : u8 { group_lane, band_start_lane, band_height_lane, band_top_lane, visit_lanes };

/// One plane, whose units take a group each.
void list_visits(Slice<const u32> ends, Slice<Vector<u32>> visits, Var<u32> all_rows,
                 Comptime<u32> tile_rows) {
  const u32 band = std::max(band_rows / tile_rows, 1U);
  const Var<u32> groups = cast<u32>(ends.len());
  const Var<u32> most = cast<u32>(visits.len()) - 2;
  const auto note = [&](const Var<u32>& number, const std::vector<Var<u32>>& lanes) {
    visits[number + 1] = concat(lanes);
  };
  Var<u32> total = 0;
  cube_for (base, range(0, groups, plane_dim())) {
    const Var<u32> group = base + unit_pos();
    Var<u32> begin = 0;
    Var<u32> end = 0;
    cube_if (group < groups) {
      cube_if (group != 0) begin = ends[group - 1];
      end = ends[group];
    }
    const Var<bool> is_sound = (begin <= end) & (end <= all_rows);
    cube_assert(is_sound, "the ends of a matmul's groups must not fall, or pass its last row; they "
                          "are the running sums of the groups' sizes");
    const Var<u32> top = begin / tile_rows;
    const Var<u32> count = select(is_sound & (begin != end), (end - 1) / tile_rows + 1 - top, 0);
    const Var<u32> first = min(total + plane_exclusive_sum(count), most);
    const Var<u32> fitting = min(count, most - first);
    cube_for (i, range(fitting)) {
      const Var<u32> start = i / band * band;
      note(first + i, {group, first + start, min(fitting - start, band), top + start});
    }
    total = plane_max(first + fitting);
  }
  cube_if (unit_pos() == 0) {
    visits[0] = splat(total, visit_lanes);
    note(total, {groups, total, 1, 0});
  }
}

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

TileSchedule::TileSchedule(const Stream& stream, const Shape& output, const GroupEnds& ends,
                           u32 rows, u32 columns, u32 cluster)
    : TileSchedule(output, rows, columns, cluster) {
  if (output.size() != 2 || output[0] > INT32_MAX || u64{rows} * cluster > INT32_MAX)
    throw Error("groups divide a matrix of fewer than 2^31 rows, not " + to_string(output));
  // Each group after the first may share a row of tiles with the one before.
  const std::size_t groups = std::min(ends.rows.size(), output[0]);
  const std::size_t most = total_ == 0 || groups == 0 ? 0 : down_ + groups - 1;
  if (std::max(most, ends.rows.size()) > INT32_MAX / cluster / across_)
    throw Error("a TileSchedule has fewer than 2^31 tiles, counted for each group");
  total_ = static_cast<u32>(most) * across_;
  ends_ = ends.rows;
  visits_ = stream.empty<u32>((most + 2) * visit_lanes);
  launch<list_visits>(stream, Grid{CubeCount{1}, CubeDim{stream.device().features().plane_dim}},
                      ends.rows, visits_->vectorized(u32{visit_lanes}), output[0], rows * cluster);
}

std::array<ExtentArgument, 4> TileSchedule::divisors() const {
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
  if (visits_) {
    const Var<u32> all_across = cast<u32>(divisors_[0].value());
    const Var<Vector<u32>> visit =
        visits_->unchecked().as<u32>(u32{visit_lanes})[Var<usize>(number) / divisors_[0] + 1];
    const Var<u32> of_band = number - visit[u32{band_start_lane}] * all_across;
    const Var<u32> height = visit[u32{band_height_lane}];
    const Var<u32> down = visit[u32{band_top_lane}] + of_band % height;
    return {visit[u32{group_lane}], cast<usize>(down * cluster_dim() + cube_pos_cluster()) * rows_,
            cast<usize>(of_band / height) * columns_};
  }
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
  binder.comptime(std::tuple(schedule.rows_, schedule.columns_, schedule.cluster_,
                             schedule.visits_.has_value()));
  if (schedule.visits_) {
    binder.bind<Slice<const u32>>(*schedule.visits_);
    return binder.bind<Extent>(divisor(schedule.across_));
  }
  binder.bind<Var<u32>>(schedule.total_);
  binder.bind<Extents>(schedule.divisors());
}

TileScheduler Parameter<TileScheduler>::declare(const TileSchedule& schedule) {
  if (cluster_dim() != schedule.cluster_)
    builder::refuse("the grid's cluster is not the TileSchedule's; launch its grid()", Where());
  if (schedule.visits_) {
    builder::declare_groups(Where());
    const auto visits = cube::declare<Slice<const u32>>(*schedule.visits_);
    const auto across = cube::declare<Extent>(divisor(schedule.across_));
    return {schedule.rows_,
            schedule.columns_,
            visits.unchecked()[0] * cast<u32>(across.value()),
            {across},
            visits};
  }
  return {schedule.rows_, schedule.columns_, cube::declare<Var<u32>>(0),
          cube::declare<Extents>(schedule.divisors())};
}

} // namespace cube
