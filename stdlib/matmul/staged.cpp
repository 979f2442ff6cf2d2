// Weights times a few rows, where reading the weights is all that counts. Registers cannot hold
// enough loads to keep memory busy, so each plane brings 16 rows at a time to shared memory as they
// are stored, and decodes them from there.

#include "stdlib/matmul/staged.hpp"
#include "stdlib/matmul/span_sums.hpp"
#include "stdlib/reduce/norm.hpp"

namespace cube::detail {
namespace {

/// Rows in a buffer. Strides and lengths count bytes.
struct Rows {
  BOOST_HANA_DEFINE_STRUCT(Rows, (Slice<const u8>, bytes), (Var<usize>, stride),
                           (Var<u32>, length));
};

void load_or_clear(Var<Vector<u32>>& to, const Rows& rows, const Var<usize>& vector,
                   const Var<bool>& exists) {
  cube_if (exists)
    load_async(to, rows.bytes.unchecked().as<u32>(4)[vector]);
  cube_else
    to = 0;
}

/// A plane's stages of 16 rows of weights.
class WeightStages {
public:
  /// Gives a row of the weights for each of the 16.
  using RowAt = std::function<Var<usize>(const Var<u32>&)>;

  WeightStages(const Rows& rows, const StagedForm& form, const MatmulConfig& config,
               const StagedLayout& layout)
      : rows_(rows), form_(form), layout_(layout),
        vectors_(config.planes * config.stages * 16 * layout.weight_row, 4),
        first_(plane_pos() * config.stages) {}

  void load(const Var<u32>& stage, const RowAt& row_at, const Var<u32>& step) const {
    cube_if (step * form_.step_bytes() + layout_.copied * vector_bytes > rows_.length)
      load(stage, row_at, step, true);
    cube_else
      load(stage, row_at, step, false);
  }

  /// Of the unit's first or second row.
  [[nodiscard]] StagedPiece piece(const Var<u32>& stage, const RowAt& row_at, const Var<u32>& step,
                                  u32 which) const {
    const Var<u32> row = unit_pos_plane() / 4 + 8 * which;
    Var<u32> start = row_start(stage, row) * vector_bytes +
                     quarter() * form_.span / form_.piece_values * form_.piece_bytes;
    if (form_.alignment < sector_bytes)
      start += cast<u32>(row_at(row) * rows_.stride + step * form_.step_bytes()) % sector_bytes;
    return {vectors_.unchecked().as<u8>(), start,
            std::gcd(std::gcd(form_.alignment, form_.piece_bytes), vector_bytes)};
  }

private:
  [[nodiscard]] Var<u32> row_start(const Var<u32>& stage, const Var<u32>& row) const {
    return ((first_ + stage) * 16 + row) * layout_.weight_row;
  }
  [[nodiscard]] Var<usize> first_vector(const Var<usize>& row, const Var<u32>& step) const {
    if (form_.alignment == sector_bytes)
      return row * (rows_.stride / vector_bytes) + step * (form_.step_bytes() / vector_bytes);
    return (row * rows_.stride + step * form_.step_bytes()) / sector_bytes *
           (sector_bytes / vector_bytes);
  }

  /// Eight units share a row.
  void load(const Var<u32>& stage, const RowAt& row_at, const Var<u32>& step, bool has_end) const {
    const Var<u32> own = unit_pos_plane() % 8;
    cube_for (i, range<u32>(0, 16, 4).unroll(has_end ? 1 : 4)) {
      const Var<usize> row = row_at(unit_pos_plane() / 8 + i);
      const Var<usize> from = first_vector(row, step) + own;
      const Var<u32> to = row_start(stage, unit_pos_plane() / 8 + i) + own;
      for (u32 j = 0; j < layout_.copied; j += 8) {
        cube_if ((j + 8 <= layout_.copied) | (own < layout_.copied - j))
          load_or_clear(vectors_.unchecked()[to + j], rows_, from + j,
                        !has_end | ((from + j) * vector_bytes < row * rows_.stride + rows_.length));
      }
    }
  }

  const Rows& rows_;
  StagedForm form_;
  const StagedLayout& layout_;
  Shared<Vector<u32>> vectors_;
  Var<u32> first_;
};

/// So many `units`, of which this is number `own`, bring some steps of the left operand from
/// `first` on.
void load_left(const Slice<Vector<u32>>& to, const Rows& a, const Var<u32>& rows,
               const StagedLayout& layout, const Var<u32>& first, u32 steps, const Var<u32>& own,
               u32 units) {
  const u32 across = 4 * layout.span;
  const u32 count = steps * layout.left_step();
  cube_for (base, range<u32>(0, count, units).unroll(4)) {
    const Var<u32> i = base + own;
    const Var<u32> step = steps == 1 ? Var<u32>() : Var<u32>(i / layout.left_step());
    const Var<u32> row = i / across % layout.rows;
    const Var<u32> k = (first + step) * across + i % across;
    cube_if ((count % units == 0) | (i < count))
      load_or_clear(to[step * layout.left_step() + layout.left_place(row, i % across)], a,
                    min(row, rows - 1) * (a.stride / vector_bytes) + k,
                    k < a.length / vector_bytes);
  }
}

/// Makes all steps of the left operand, and has `exact` read it from there.
template <class F>
void make_left(const Slice<Vector<u32>>& all, const RowNorm& norm, const StagedLayout& layout,
               const Var<u32>& k_size, std::optional<ExactSums<F>>& exact) {
  const u32 across = 4 * layout.span;
  const auto lanes_at = [all, layout, across](const Var<u32>& row, const Var<u32>& index,
                                              u32 width) -> auto& {
    const Var<u32> vector = index / (8 / width);
    const Var<u32> place =
        vector / across * layout.left_step() + layout.left_place(row, vector % across);
    return all.as<F>(width)[place * (8 / width) + index % (8 / width)];
  };
  cube_for (vector, range(k_size / 8 + unit_pos(), layout.share * across, cube_dim()))
    for (u32 row = 0; row < layout.rows; ++row) lanes_at(row, vector, 8) = 0;
  normalize_rows(
      norm, [&](const Var<usize>& row, const Var<usize>& position, const Var<Vector<f32>>& lanes) {
        lanes_at(cast<u32>(row), cast<u32>(position), lanes.width()) = cast<F>(lanes);
      });
  if (!exact) return;
  exact->a.read = [lanes_at, width = exact->a.width](const Var<usize>& /*batch*/,
                                                     const Var<usize>& row, const Var<usize>& k) {
    return Loaded<F>::of_lanes(lanes_at(cast<u32>(row), cast<u32>(k), width));
  };
}

/// For weights that are stored as `F`.
template <class F>
class DenseReader final : public WeightReader<F> {
public:
  [[nodiscard]] Words fetch(const Var<usize>& /*row*/, const Var<u32>& /*step*/) const override {
    throw InternalError("dense weights are only staged");
  }
  [[nodiscard]] Var<Vector<F>> decode(const Words& /*fetched*/, const Var<u32>& /*step*/,
                                      u32 /*half*/) const override {
    throw InternalError("dense weights are only staged");
  }
};

/// Goes through a plane's steps, of one tile after the other. Steps count from the part's first.
class PlaneCursor {
public:
  PlaneCursor(const MatmulConfig& config, const StagedLayout& layout, const Var<u32>& steps)
      : tile(plane_pos() % layout.groups), config_(config), layout_(layout), steps_(steps) {}

  [[nodiscard]] Var<u32> step() const { return base_ + plane_pos() / layout_.groups; }
  /// Whether the planes that have its steps have one now.
  [[nodiscard]] Var<bool> has_step() const {
    return (step() < steps_) & (tile < layout_.turns * layout_.groups);
  }
  [[nodiscard]] Var<bool> has_tile() const { return tile < config_.columns / 16; }

  void advance() {
    const Var<bool> wraps = base_ + config_.split >= layout_.share;
    base_ = select(wraps, 0, base_ + config_.split);
    tile += select<u32>(wraps, layout_.groups, 0);
  }

  Var<u32> tile;

private:
  const MatmulConfig& config_;
  const StagedLayout& layout_;
  const Var<u32>& steps_;
  Var<u32> base_;
};

template <class F>
void staged(Rows a, Rows b, Output out, Comptime<StagedForm> form, Comptime<MatmulConfig> config,
            Comptime<u32> steps, std::optional<Weights<F>> weights,
            std::optional<ExactSums<F>> exact, std::optional<Slice<f32>> shares,
            std::optional<TileScheduler> tiles, std::optional<RowNorm> norm) {
  const StagedLayout layout(config, form, std::size_t{steps} * 4 * form->span,
                            features().max_shared_bytes);
  const u32 stages = config->stages;
  keep_resident(1);
  Var<usize> first_column = cube_pos() / config->parts * config->columns;
  if (tiles) {
    const MatmulPosition tile = group_tile(*tiles);
    out.group.emplace(tile.batch);
    first_column = tile.column;
  }
  const Var<u32> begin = cast<u32>(cube_pos()) % config->parts * layout.share;
  const Var<u32> own_steps = min(layout.share, *steps - min(begin, *steps));
  const Var<u32> set = plane_pos() / layout.groups;
  const Var<u32> all_rows = cast<u32>(out.all_rows());
  const auto rows_of = [&](const PlaneCursor& at) -> WeightStages::RowAt {
    return [&](const Var<u32>& i) { return weight_row(out, first_column + (16 * at.tile + i)); };
  };

  const WeightStages stored(b, form, config, layout);
  const PartialSums partial(config);
  const Shared<Vector<u32>> all_left(layout.left_size(), 4);
  const Slice<Vector<u32>> left = all_left.unchecked();
  const u32 zeros = layout.left_steps * layout.left_step();
  cube_if (unit_pos() < layout.span) left[zeros + unit_pos()] = 0;
  const auto left_of = [&](const Var<u32>& stage, const PlaneCursor& at) -> Var<u32> {
    return (layout.holds_left ? at.step() : Var<u32>(stage * config->split + set)) *
           layout.left_step();
  };
  const Weights<F> reader = weights ? *weights : std::make_shared<DenseReader<F>>();
  reader->prepare();

  PlaneCursor loaded(config, layout, own_steps);
  const auto load = [&](const Var<u32>& stage) {
    cube_if (loaded.has_step()) {
      cube_if (loaded.has_tile()) stored.load(stage, rows_of(loaded), begin + loaded.step());
      if (!layout.holds_left)
        load_left(left.slice(left_of(stage, loaded), left.len()), a, all_rows, layout,
                  begin + loaded.step(), 1, unit_pos() % (32 * layout.groups), 32 * layout.groups);
    }
    load_commit();
    loaded.advance();
  };
  const auto beside_of = [&](const PlaneCursor& at) {
    RowWords words;
    for (const u32 i : {0U, 8U})
      words.push_back(reader->fetch_beside(rows_of(at)(unit_pos_plane() / 4 + i),
                                           4 * (begin + at.step()) + quarter(), form->span));
    return words;
  };
  if (layout.holds_left && !norm)
    load_left(left, a, all_rows, layout, begin, layout.share, unit_pos(), cube_dim());
  load_commit();
  cube_for (stage, range<u32>(0, stages).unroll(1)) load(stage);
  PlaneCursor next(config, layout, own_steps);
  RowWords ahead = beside_of(next);
  if (norm) make_left<F>(left, *norm, layout, a.length / 2, exact);
  load_wait(stages);
  sync_cube();

  const auto meet = [&] { layout.holds_left || layout.groups == 1 ? sync_plane() : sync_cube(); };
  Var<u32> stage;
  cube_for (turn, range<u32>(0, layout.turns).unroll(1)) {
    SpanSums<F> sums(*reader, form->span, config->rows);
    cube_for (base, range<u32>(0, layout.share, config->split).unroll(1)) {
      const PlaneCursor at = next;
      const RowWords beside = ahead;
      next.advance();
      const RowWords later = beside_of(next);
      for (std::size_t i = 0; i < later.size(); ++i) std::ranges::copy(later[i], ahead[i].begin());
      load_wait(stages - 1);
      meet();
      cube_if (at.has_step() & at.has_tile()) {
        const auto span = [&](u32 i) {
          return Span{stored.piece(stage, rows_of(at), begin + at.step(), i), beside[i]};
        };
        const auto place = [&](const Var<u32>& row) -> Var<u32> {
          return left_of(stage, at) +
                 layout.left_place(min(row, all_rows - 1), quarter() * layout.span);
        };
        sums.add({span(0), span(1)}, {left, place, zeros});
      }
      meet();
      load(stage);
      stage = select(stage == stages - 1, 0, stage + 1);
    }
    const Var<u32> tile = turn * layout.groups + plane_pos() % layout.groups;
    const Matrix<f32> result = sums.result();
    cube_if (tile < config->columns / 16) partial.store(result, set, 16 * tile);
  }
  load_wait();
  partial.write(
      out, [&](const Var<u32>& i) -> Var<usize> { return first_column + i; }, shares,
      [&](const Var<f32>& sum, const Var<u32>& i, const auto& position) {
        return exact ? finish_with(*reader, *exact)(sum, i, position) : sum;
      });
}

auto norm_argument(const AnyNormed& normed, const LineShape& shape, const LinePlan& plan) {
  return std::optional(std::tuple(shape.numbers, normed.weight, normed.bias, sizes_of(shape, plan),
                                  normed.epsilon, shape.cubes(plan)));
}

using NormArgument = std::invoke_result_t<decltype(norm_argument), AnyNormed, LineShape, LinePlan>;

void launch_with(const Stream& stream, const Problem& problem, const MatmulConfig& config,
                 const NormArgument& norm) {
  const StagedRows b = staged_rows_of(problem).value(); // NOLINT(*-optional-access): no obstacle
  const Lines a = left_rows(problem);
  const auto groups = group_schedule(stream, problem, std::max(config.rows, 8U), config.columns);
  const std::size_t cubes = divide_up(problem.c.length, config.columns) * config.parts;
  const CubeDim dim{32 * config.planes};
  const Grid grid = groups ? groups->grid(dim) : Grid{CubeCount{cubes}, dim, config.parts};
  std::optional<Buffer<f32>> shares;
  if (config.parts > 1) shares = stream.empty<f32>(cubes * problem.all_rows() * config.columns);
  const auto weights = problem.weights.view ? std::optional(problem.weights) : std::nullopt;
  dispatch<f16, bf16>(problem.a.type, [&]<class F>(F /*zero*/) {
    launch<staged<F>>(stream, grid, std::tuple(a.bytes, 2 * a.line_stride, 2 * a.length),
                      std::tuple(b.bytes, b.stride, b.length), problem, b.form, config,
                      divide_up(problem.k(), std::size_t{4} * b.form.span), weights,
                      exact_sums_of(problem), shares, groups, norm);
  });
}

void run(const Stream& stream, const Problem& problem, const MatmulConfig& config) {
  launch_with(stream, problem, config, std::nullopt);
}

} // namespace

const Method staged_method{staged_obstacle, staged_configs, run};

bool run_with_norm(const Stream& stream, const Problem& problem, const MatmulConfig& config,
                   const AnyNormed& normed) {
  if (config.kernel != MatmulKernel::staged || config.parts != 1 ||
      size_of(normed.rows.numbers.type) > 4)
    return false;
  const StagedForm form =
      staged_rows_of(problem).value().form; // NOLINT(*-optional-access): no obstacle
  const LineShape shape{normed.rows.numbers, problem.all_rows(), problem.k(), 1};
  LinePlan plan = norm_plan(stream, shape);
  const u32 units = std::bit_floor(32 * config.planes);
  // Each cube computes all rows, which pays only for two turns of them or fewer.
  if (units < plan.group || shape.lines() > 2 * units / plan.group ||
      !StagedLayout(config, form, problem.k(), stream.device().features().max_shared_bytes)
           .holds_left)
    return false;
  plan.units = static_cast<u16>(units);
  plan.is_exact = false;
  launch_with(stream, problem, config, norm_argument(normed, shape, plan));
  return true;
}

} // namespace cube::detail
