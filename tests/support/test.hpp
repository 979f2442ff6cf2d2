#pragma once

#include <cube/cube.hpp>

#include <doctest/doctest.h>

#include <cmath>
#include <limits>
#include <random>
#include <sstream>
#include <unistd.h>

namespace test {

using namespace cube;

/// The device that the tests are running on now.
Device device();

inline bool on_check() { return device().name().starts_with("check"); }

inline bool on_vulkan() { return device().name().starts_with("vulkan"); }

/// Gives `is_there`. If it is false, reports that the caller skips its checks for want of
/// `feature`.
bool has(bool is_there, const std::string& feature,
         std::source_location where = std::source_location::current());

#define HAS(feature) test::has(test::device().features().feature, #feature)

/// One cube of `units` units.
inline Grid one_cube(std::size_t units = 1) { return {CubeCount{1}, CubeDim{units}}; }

template <class T>
using Limits = std::numeric_limits<T>;

inline constexpr f32 infinity = Limits<f32>::infinity();
inline constexpr f32 nan = Limits<f32>::quiet_NaN();

template <class T>
inline constexpr bool is_float = !std::is_integral_v<T>;

template <class T>
using BitsOf = std::conditional_t<
    sizeof(T) == 1, u8,
    std::conditional_t<sizeof(T) == 2, u16, std::conditional_t<sizeof(T) == 4, u32, u64>>>;

/// Equal bits, except that any NaN equals any other.
template <class T>
bool identical(T a, T b) {
  if constexpr (is_float<T>) {
    if (std::isnan(static_cast<f64>(a))) return std::isnan(static_cast<f64>(b));
  }
  return std::bit_cast<BitsOf<T>>(a) == std::bit_cast<BitsOf<T>>(b);
}

template <class T>
std::string show(T value) {
  std::ostringstream text;
  if constexpr (is_float<T>) {
    text << static_cast<f64>(value) << " (" << std::hexfloat << static_cast<f64>(value) << ')';
  } else {
    text << +value;
  }
  return text.str();
}

/// Empty if the two are identical, else where they first differ.
template <class T>
std::string difference(const std::vector<T>& got, const std::vector<T>& wanted) {
  if (got.size() != wanted.size())
    return show(got.size()) + " elements, not " + show(wanted.size());
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (!identical<T>(got[i], wanted[i])) {
      return "element " + show(i) + " is " + show<T>(got[i]) + ", not " + show<T>(wanted[i]);
    }
  }
  return "";
}

#define CHECK_SAME(got, ...) CHECK(test::difference(got, __VA_ARGS__) == "")

/// `make(i)` for `i` below `count`.
template <class T, class Make>
std::vector<T> tabulate(std::size_t count, Make make) {
  std::vector<T> values;
  values.reserve(count);
  for (std::size_t i = 0; i < count; ++i) values.push_back(static_cast<T>(make(i)));
  return values;
}

template <class T>
std::vector<T> iota(std::size_t count, std::size_t first = 0) {
  return tabulate<T>(count, [&](std::size_t i) { return first + i; });
}

/// Values with random bits: every exponent, subnormals and NaNs among them.
template <class T>
std::vector<T> random_bits(std::size_t count, u64 seed) {
  std::mt19937_64 random(seed);
  return tabulate<T>(
      count, [&](std::size_t) { return std::bit_cast<T>(static_cast<BitsOf<T>>(random())); });
}

template <class T>
std::vector<T> random_between(std::size_t count, f64 low, f64 high, u64 seed = 1) {
  std::mt19937_64 random(seed);
  std::uniform_real_distribution<f64> spread(low, high);
  return tabulate<T>(count, [&](std::size_t) { return spread(random); });
}

/// Runs a kernel whose first parameter is a slice of `count` zeros, and gives what it left there.
template <auto Kernel, class T, class... Arguments>
std::vector<T> run(const Grid& grid, std::size_t count, const Arguments&... arguments) {
  const Buffer<T> out = device().zeros<T>(count);
  launch<Kernel>(device(), grid, out, arguments...);
  return out.read();
}

template <class Body, class T>
void body_kernel(Slice<T> out) {
  Body{}(out);
}

/// Runs `body(out)` as a kernel. Each lambda is a kernel of its own, and may not capture.
template <class T, class Body>
std::vector<T> run_body(const Grid& grid, std::size_t count, Body /*body*/) {
  return run<body_kernel<Body, T>, T>(grid, count);
}

template <class Fn, class R, class... Ts>
void map_kernel(Slice<R> out, Slice<const Ts>... in) {
  const auto i = absolute_pos();
  cube_if (i < out.len()) out[i] = Fn{}(Var<Ts>(in[i])...);
}

/// `fn` on each row of the inputs, with operands that are loaded: this tests the code generator.
template <class R, class Fn, class... Ts>
std::vector<R> map_loaded(Fn /*fn*/, const std::vector<Ts>&... inputs) {
  const std::size_t count = std::max({inputs.size()...});
  return run<map_kernel<Fn, R, Ts...>, R>(Grid::cover(count), count, device().upload(inputs)...);
}

template <class Fn, class R, class... Ts>
void literal_kernel(Slice<R> out, Comptime<std::vector<Ts>>... in) {
  for (std::size_t i = 0; i < std::max({in->size()...}); ++i) out[i] = Fn{}(Var<Ts>((*in)[i])...);
}

/// The same with operands that are literals: this tests the folder.
template <class R, class Fn, class... Ts>
std::vector<R> map_literal(Fn /*fn*/, const std::vector<Ts>&... inputs) {
  return run<literal_kernel<Fn, R, Ts...>, R>(one_cube(), std::max({inputs.size()...}), inputs...);
}

/// Checks `fn` against `wanted` both ways. Only the first rows are made literals.
template <class R, class Fn, class... Ts>
void check_both_ways(Fn fn, std::vector<R> wanted, std::vector<Ts>... inputs) {
  CHECK_SAME(map_loaded<R>(fn, inputs...), wanted);
  const std::size_t literals = std::min<std::size_t>(wanted.size(), 100);
  wanted.resize(literals);
  (inputs.resize(literals), ...);
  CHECK_SAME(map_literal<R>(fn, inputs...), wanted);
}

/// The message of the `Error` that `action` throws. An `InternalError` does not count.
template <class Action>
std::string refusal(Action action) {
  try {
    action();
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was refused";
}

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

#define CHECK_CONTAINS(text, part)                                                                 \
  do {                                                                                             \
    const std::string whole_text = text;                                                           \
    CHECK_MESSAGE(test::contains(whole_text, part), whole_text, "\n  lacks: ", std::string(part)); \
  } while (false)

#define CHECK_REFUSED(part, ...) CHECK_CONTAINS(test::refusal([&] { (void)(__VA_ARGS__); }), part)

/// For a kernel that goes out of bounds: the guards give `wanted`, and the check device reports it.
#define CHECK_GUARDED(got, ...)                                                                    \
  do {                                                                                             \
    if (test::on_check()) {                                                                        \
      CHECK_REFUSED("out of bounds", got);                                                         \
    } else {                                                                                       \
      CHECK_SAME(got, __VA_ARGS__);                                                                \
    }                                                                                              \
  } while (false)

/// What `action` writes to a file descriptor.
template <class Action>
std::string output_of(int descriptor, Action action) {
  std::FILE* file = std::tmpfile();
  std::fflush(nullptr);
  const int saved = dup(descriptor);
  dup2(fileno(file), descriptor);
  action();
  std::fflush(nullptr);
  dup2(saved, descriptor);
  close(saved);
  std::string text(4096, '\0');
  text.resize(static_cast<std::size_t>(pread(fileno(file), text.data(), text.size(), 0)));
  std::fclose(file);
  return text;
}

/// The line that a refusal must name.
inline int marked_line = 0;

inline void here(int offset = 0, std::source_location where = std::source_location::current()) {
  marked_line = static_cast<int>(where.line()) + offset;
}

} // namespace test
