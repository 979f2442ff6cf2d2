#include "passes/passes.hpp"

namespace cube::ir {

ArrayRef<Pass> shared_pipeline() {
  static constexpr auto passes = std::to_array<Pass>({
      // Before exits are lowered, it is plain to see which barriers all units pass.
      {"pack-shared", pack_shared},
      {"lower-planes", lower_planes},

      // Exits become variables, so they go before variables become values.
      {"lower-exits", lower_exits},
      {"variables-to-ssa", variables_to_ssa},
      // Upstream folds an index as 64 bits, so it gets its real width first.
      {"lower-index", lower_index},
      {"fold", fold},

      // A loop's range proves guards, and unrolling takes the range away. It then makes other
      // indices constant, which proves more.
      {"prove-bounds", prove_bounds},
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

  add({{"prove-bounds", prove_bounds}, {"lower-guards", lower_guards}});
  // Unrolling made the offsets constant.
  add({{"promote-arrays", promote_arrays}, {"variables-to-ssa", variables_to_ssa}});

  // Each of these makes what the next ones lower.
  add({{"watch-loops", watch_loops}}, vulkan);
  add({{"lower-assertions", lower_assertions}});
  add({{"lower-prints", lower_prints}, {"fold", fold}, {"lower-accesses", lower_accesses}}, vulkan);

  // Splitting a reduction makes new narrow arithmetic, so it goes before emulation.
  add({{"split-vectors", split_vectors}, {"emulate-floats", emulate_floats}});
  add({{"emulate-bytes", emulate_bytes}}, backend != TargetInfo::Backend::ptx);
  add({{"take-turns", take_turns}}, backend == TargetInfo::Backend::host);
  add({{"lower-ranges", lower_ranges}});
  add({{"fold", fold},
       {"remove-dead-code", remove_dead_code},
       {"emulate-math", emulate_math},
       {"emulate-exact", emulate_exact},
       {"emulate-integers", emulate_integers},
       {"hide-values", hide_values},
       {"keep-together", keep_together}},
      vulkan);
  add({{"emulate-math", emulate_math}}, backend == TargetInfo::Backend::host);
  add({{"fold", fold}, {"remove-dead-code", remove_dead_code}});
  add({{"settle-loops", settle_loops}}, vulkan);
  add({{"mark-uniformity", mark_uniformity}});
  return passes;
}

ArrayRef<Pass> interpreter_pipeline() {
  static constexpr auto passes = std::to_array<Pass>({{"lower-planes", lower_planes}});
  return passes;
}

} // namespace cube::ir
