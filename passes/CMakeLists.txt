cube_layer(cube_passes
  call_words.cpp check_requirements.cpp check_size.cpp choose_unrolling.cpp cost.cpp
  count_iterations.cpp emulate_atomics.cpp emulate_bytes.cpp emulate_floats.cpp emulate_math.cpp expr.cpp
  float_codes.cpp fold.cpp hoist_guards.cpp keep_together.cpp linear.cpp loop_over_cubes.cpp loop_over_lanes.cpp
  lower_assertions.cpp lower_exits.cpp lower_functions.cpp lower_guards.cpp lower_index.cpp
  lower_planes.cpp lower_ranges.cpp merge_guards.cpp pack_shared.cpp promote_arrays.cpp
  prove_bounds.cpp range_analysis.cpp regions.cpp remove_dead_code.cpp rewriting.cpp rotate_loops.cpp
  scale_offsets.cpp split_vectors.cpp uniformity.cpp unroll.cpp variables_to_ssa.cpp
  library/exp.cpp library/soft_float.cpp library/special.cpp library/trig.cpp)
target_link_libraries(cube_passes PUBLIC cube_ir)
target_precompile_headers(cube_passes REUSE_FROM cube_ir)
