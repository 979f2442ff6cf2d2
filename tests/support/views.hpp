#pragma once

#include "support/test.hpp"

namespace test {

enum class Mode : u8 { plain, checked, masked, unchecked };

inline constexpr auto all_modes = {Mode::plain, Mode::checked, Mode::masked, Mode::unchecked};

template <class F>
void read_all(Slice<F> out, View<const Vector<F>> view, Comptime<Mode> mode) {
  const auto i = absolute_pos();
  const Slice<Vector<F>> vectors = out.template as<F>(view.width());
  cube_if (i >= vectors.len()) cube_terminate;
  switch (*mode) {
  case Mode::plain: vectors[i] = view.read(i); break;
  case Mode::checked: vectors[i] = view.read_checked(i); break;
  case Mode::masked: vectors[i] = view.read_masked(i, 99); break;
  case Mode::unchecked:
    cube_if (i < view.len()) vectors[i] = view.read_unchecked(i);
    break;
  }
}

/// Checks the elements, and two vectors past them, in each mode. `Kernel` takes what `read_all`
/// does, with `arguments` in place of the view.
template <class F, auto Kernel = read_all<F>, class... Arguments>
void check_view(u32 width, const std::vector<f32>& elements, std::initializer_list<Mode> modes,
                const Arguments&... arguments) {
  for (const Mode mode : modes) {
    INFO("width ", width, ", mode ", static_cast<int>(mode));
    std::vector<F> wanted(elements.begin(), elements.end());
    wanted.resize(elements.size() + std::size_t{2} * width, F(mode == Mode::masked ? 99 : 0));
    const auto read = [&](std::size_t count) {
      return run<Kernel, F>(Grid::cover(count / width), count, arguments..., mode);
    };
    if (mode == Mode::plain) {
      CHECK_GUARDED(read(wanted.size()), wanted);
      wanted.resize(elements.size());
      if (!on_check()) continue;
    }
    CHECK_SAME(read(wanted.size()), wanted);
  }
}

} // namespace test
