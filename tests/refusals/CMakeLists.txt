# What must not compile. Each case is the body of a function, and must fail with a message that
# names the fix, under both compilers.

function(refused name message code)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
#include <cube/core.hpp>
using namespace cube;
void body(Device device, Buffer<f32> buffer, Slice<f32> a, Var<f32> x, Var<i32> i, Var<u32> u,
          Var<bool> b, Var<Vector<f32>> v, bool flag) {
  @code@
}
]])
  foreach(compiler GCC CLANG)
    string(TOLOWER refusals/${name}/${compiler} test)
    if(NOT CUBE_${compiler})
      cube_test(${test} sh -c "exit 77")
      continue()
    endif()
    set(includes $<TARGET_PROPERTY:cube,INCLUDE_DIRECTORIES>)
    add_test(NAME ${test} COMMAND_EXPAND_LISTS COMMAND ${CUBE_${compiler}} -std=c++20 -fsyntax-only
             "-I$<JOIN:${includes},$<SEMICOLON>-I>" ${source})
    set_tests_properties(${test} PROPERTIES PASS_REGULAR_EXPRESSION "error: [^\n]*${message}")
  endforeach()
endfunction()

refused(native_if "write cube_if" "if (x < 1) a[0] = 1;")
refused(native_while "cube_while" "while (b) a[0] = 1;")
refused(ternary "select\\(c, a, b\\)" "a[0] = b ? x : a[1];")
refused(host_bool_and "use a plain if" "b = flag && x > 0;")
refused(host_bool_or "use a plain if" "b = flag || x > 0;")
refused(integer_to_float "convert one with cast<T>" "x = x * i;")
refused(mixed_signs "convert one with cast<T>" "b = i == u;")
refused(narrowing "write it with cast<T>" "Var<f16> h = x;")
refused(narrowing_update "write it with cast<T>" "i += cast<i64>(i);")
refused(bool_arithmetic "not promoted to int" "i = b + b;")
refused(vector_to_scalar "take a lane with" "x = v;")
refused(vector_condition "use all\\(v\\) or any\\(v\\)" "cube_if (v > 0) a[0] = 1;")
refused(vector_and "&& and .. take scalars" "b = b && v > 0;")
refused(float_remainder "use fmod" "x = x % 2;")
refused(float_bits "use bit_cast<T>" "x = x & 1;")
refused(float_count "count is an integer" "i = i << x;")
refused(integer_sqrt "convert with cast<f32>" "i = sqrt(i);")
refused(float_index "an index is a scalar integer" "a[x] = 1;")
refused(float_range "a range counts scalar integers" "cube_for (k, range(0, x)) a[0] = 1;")
refused(traced_size "pass it as a Comptime parameter" "Array<f32> local(i);")
refused(array_without_width "needs a width" "Array<Vector<f32>> local(4);")
refused(untyped_select "write select<T>" "i = select(b, 1, 0);")
refused(usize_in_memory "use u32 or u64" "auto indices = device.empty<usize>(4);")
refused(bare_parameter "use Var<T> .* or Comptime<T>" "launch<[](int) {}>(device, Grid{}, 1);")
refused(unknown_parameter "specialize cube::Parameter" "launch<[](float*) {}>(device, Grid{}, &flag);")
refused(argument_count "one argument after the grid" "launch<[](Slice<f32>) {}>(device, Grid{});")
refused(element_mismatch "element type is not the slice's"
        "launch<[](Slice<i32>) {}>(device, Grid{}, buffer);")
refused(vectors_for_scalars "needs a Slice<Vector<T>>"
        "launch<[](Slice<f32>) {}>(device, Grid{}, buffer.vectorized(4));")
refused(host_data "use device.upload"
        "launch<[](Slice<f32>) {}>(device, Grid{}, std::vector<f32>(4));")
refused(comptime_pointer "could change unseen"
        "launch<[](Comptime<bool*>) {}>(device, Grid{}, &flag);")
refused(returning_kernel "a kernel returns void" "launch<[] { return 1; }>(device, Grid{});")
refused(small_float_arithmetic "are for storing" "cast<e4m3>(x) + 1;")
refused(packed_cast "with bit_cast" "cast<e2m1x2>(x);")
refused(half_bytes_in_memory "keep pairs of them as e2m1x2" "Shared<e2m1> shared(4);")
refused(usize_bits "integers of a fixed width" "count_ones(a.len());")
refused(narrow_atomic "an Atomic holds" "Shared<Atomic<u8>>(1)[0].store(1);")
refused(float_atomic_bits "as Atomic<u32>" "a.as<Atomic<f32>>()[0].fetch_or(1);")
refused(traced_case "a case is a comptime number" "cube_switch (i) cube_case (i) a[0] = 1;")
refused(unknown_struct "BOOST_HANA_DEFINE_STRUCT" "struct S { int n; }; Shared<S> shared(1);")
