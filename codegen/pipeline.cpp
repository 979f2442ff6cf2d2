#include "codegen/pipeline.hpp"
#include "codegen/census.hpp"
#include "codegen/host/host.hpp"
#include "codegen/spirv/passes/passes.hpp"
#include "passes/cost.hpp"

namespace cube::ir {
namespace {

template <class... Ops>
bool has(const Census& census) {
  return census.has<Ops...>();
}

bool has_lanes(const Census& census) {
  // These also take or give a single lane.
  return census.has_vectors() ||
         census.has<BitcastOp, GetLaneOp, SetLaneOp, ReduceOp, ConcatOp, SplatOp, ExtractOp>();
}

bool has_narrow_floats(const Census& census) {
  return census.has_narrow_floats() || census.has<EncodeOp, DecodeOp>();
}

bool has_functions(const Census& census) { return census.has_math() || census.has<BuiltinOp>(); }

template <auto Run>
LogicalResult unless_tuned(KernelOp kernel, const TargetInfo& target) {
  return is_tuned(kernel) ? mlir::success() : Run(kernel, target);
}

} // namespace

ArrayRef<Pass> shared_pipeline() {
  static constexpr auto passes = std::to_array<Pass>({
      // Before exits are lowered, it is plain to see which barriers all units pass.
      {"pack-shared", pack_shared, has<SharedOp>},
      {"lower-planes", lower_planes, has<PlaneReduceOp>},

      // Exits become variables, so they go before variables become values.
      {"lower-exits", lower_exits, has<ExitOp>},
      {"variables-to-ssa", variables_to_ssa, has<VarOp>},
      // Folding would make the calls of one function differ.
      {"lower-functions", lower_functions, has<LoopOp>},
      // Ranges are read from folded code, and the casts that change no width then fold away.
      {"fold", fold},
      {"lower-index", lower_index},
      {"fold", fold},

      // A loop's range proves guards, and unrolling takes the range away. It then makes other
      // indices constant, which proves more.
      {"prove-bounds", prove_bounds, has<LoopOp>},
      {"loop-over-lanes", loop_over_lanes, has_functions},
      {"unroll", unroll},
  });
  return passes;
}

SmallVector<Pass> pipeline(TargetInfo::Backend backend) {
  SmallVector<Pass> passes(shared_pipeline());
  const auto add = [&](std::initializer_list<Pass> more, bool wanted = true) {
    if (wanted) passes.append(more);
  };
  const bool vulkan = backend == TargetInfo::Backend::spirv;
  const bool cuda = backend == TargetInfo::Backend::ptx;
  const bool host = backend == TargetInfo::Backend::host;

  if (cuda) {
    const auto narrows = [](const Pass& pass) { return pass.run == lower_index; };
    passes.insert(llvm::find_if(passes, narrows), {"scale-offsets", unless_tuned<scale_offsets>});
  }

  // Vulkan's drivers unroll for themselves, and a CPU overlaps the iterations of a loop.
  add({{"unroll-short-loops", unless_tuned<unroll_short_loops>, has<LoopOp>}}, !vulkan);
  add({{"prove-bounds", prove_bounds}});
  add({{"hoist-guards", unless_tuned<hoist_guards>, has<LoopOp>}}, !vulkan);
  add({{"unroll-inner-loops", unless_tuned<unroll_inner_loops>, has<LoopOp>}}, cuda);
  add({{"lower-guards", lower_guards}});
  // Unrolling made the offsets constant.
  add({{"promote-arrays", promote_arrays, has<ArrayOp>},
       {"variables-to-ssa", variables_to_ssa, has<VarOp>}});
  add({{"share-calls", share_calls, has<FunctionOp>},
       {"variables-to-ssa", variables_to_ssa, has<VarOp>}},
      vulkan);

  // Emulation may make a kernel many times as large, so its size is checked before and after.
  add({{"check-size", check_size}});

  // Each of these makes what the next ones lower.
  add({{"emulate-atomics", emulate_atomics, has<AtomicOp>}});
  add({{"loop-over-cubes", loop_over_cubes}}, !host);
  add({{"watch-loops", watch_loops}}, vulkan);
  add({{"lower-assertions", lower_assertions, has<FailOp>}});
  add({{"lower-prints", lower_prints}, {"fold", fold}, {"lower-accesses", lower_accesses}}, vulkan);

  add({{"merge-guards", unless_tuned<merge_guards>}}, cuda);

  // Splitting a reduction makes new narrow arithmetic, so it goes before emulation.
  add({{"split-vectors", split_vectors, has_lanes},
       {"emulate-floats", emulate_floats, has_narrow_floats}});
  add({{"emulate-bytes", emulate_bytes, has<BuiltinOp>}}, !cuda);
  add({{"take-turns", take_turns, has<LoopOp>}, {"rotate-loops", rotate_loops, has<LoopOp>}}, host);
  add({{"rotate-loops", unless_tuned<rotate_loops>, has<LoopOp>}}, cuda);
  add({{"lower-ranges", lower_ranges, has<LoopOp>}});
  add({{"fold", fold},
       {"remove-dead-code", remove_dead_code},
       {"hoist-integers", hoist_integers, has<LoopOp>},
       {"emulate-math", emulate_math, has_functions},
       {"emulate-exact", emulate_exact},
       {"emulate-integers", emulate_integers},
       {"hide-values", hide_values},
       {"keep-together", keep_together}},
      vulkan);
  add({{"keep-to-the-end", keep_to_the_end, has<RetireOp>}}, cuda);
  add({{"emulate-math", emulate_math, has_functions}}, host);
  add({{"fold", fold}, {"remove-dead-code", remove_dead_code}});
  add({{"spread-loads", spread_loads}, {"settle-loops", settle_loops}}, vulkan);
  add({{"check-size", check_size}, {"mark-uniformity", mark_uniformity}});
  return passes;
}

ArrayRef<Pass> interpreter_pipeline() {
  static constexpr auto passes = std::to_array<Pass>({{"lower-planes", lower_planes}});
  return passes;
}

} // namespace cube::ir
