#include "passes/passes.hpp"

namespace cube::ir {

ArrayRef<Pass> pipeline() {
  static constexpr auto passes = std::to_array<Pass>({
      // Before exits are lowered, it is plain to see which barriers all units pass.
      {"pack-shared", pack_shared},
      {"lower-assertions", lower_assertions},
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
      {"prove-bounds", prove_bounds},
      {"lower-guards", lower_guards},

      // Unrolling made the offsets constant.
      {"promote-arrays", promote_arrays},
      {"variables-to-ssa", variables_to_ssa},

      // Splitting a reduction makes new narrow arithmetic, so it goes before emulation.
      {"split-vectors", split_vectors},
      {"emulate-floats", emulate_floats},
      {"lower-ranges", lower_ranges},
      {"fold", fold},
      {"remove-dead-code", remove_dead_code},
      {"mark-uniformity", mark_uniformity},
  });
  return passes;
}

ArrayRef<Pass> interpreter_pipeline() {
  static constexpr auto passes = std::to_array<Pass>({{"lower-planes", lower_planes}});
  return passes;
}

} // namespace cube::ir
