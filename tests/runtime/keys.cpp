// What tells one comptime value from another.

#include "support/test.hpp"

#include <boost/hana/define_struct.hpp>

using namespace test;

namespace {

int runs = 0;

template <class T>
void show_value(Slice<f32> out, Comptime<T> given) {
  ++runs;
  out[0] = given->get();
}

template <class T>
f32 seen(const T& value) {
  return run<show_value<T>, f32>(one_cube(), 1, value)[0];
}

/// Whether a second launch with this value is only looked up. `check` always traces.
template <class T>
bool is_looked_up(const T& value) {
  seen(value);
  const int before = runs;
  seen(T(value));
  return on_check() ? runs <= before + 1 : runs == before;
}

struct Pointed {
  const f32* first;
  std::size_t count;
  [[nodiscard]] f32 get() const { return first[count - 1]; }
};

struct Owning {
  std::shared_ptr<f32> value;
  bool operator==(const Owning&) const = default;
  [[nodiscard]] f32 get() const { return *value; }
};

struct Weighted : std::vector<f32> {
  f32 gain = 1;
  [[nodiscard]] f32 get() const { return gain * front(); }
};

struct Padded {
  u8 tag;
  f32 value;
  bool operator==(const Padded&) const = default;
  [[nodiscard]] f32 get() const { return value; }
};

struct Mixed {
  std::vector<Padded> parts;
  f32 taps[2]; // NOLINT(*-avoid-c-arrays): users have them
  u32 bits : 3;
  std::size_t count;
  std::variant<i32, f32> either;
  [[nodiscard]] f32 get() const {
    return parts[0].value + taps[1] + static_cast<f32>(bits + count + either.index());
  }
};

class Hidden {
public:
  explicit Hidden(f32 value) : value_(value) {}
  bool operator==(const Hidden&) const = default;
  [[nodiscard]] f32 get() const { return value_; }

private:
  f32 value_;
};

struct PartlyReflected {
  BOOST_HANA_DEFINE_STRUCT(PartlyReflected, (f32, listed));
  f32 unlisted;
  [[nodiscard]] f32 get() const { return listed + unlisted; }
};

struct Overlaid {
  f32 gain;
  union {
    u64 number;
    const f32* pointer;
  };
  [[nodiscard]] f32 get() const { return gain * *pointer; } // NOLINT(*-union-access)
};

struct Called {
  std::function<f32()> get;
};

} // namespace

TEST_CASE("a comptime value that points to something gives a kernel for what is there") {
  std::array<f32, 2> table{1, 2};
  const Owning owning{std::make_shared<f32>(1)};
  for (const f32 value : {5.0F, 6.0F, 5.0F}) {
    table[1] = *owning.value = value;
    CHECK(seen(Pointed{table.data(), 2}) == value);
    CHECK(seen(owning) == value);
    CHECK(seen(Overlaid{.gain = 1, .pointer = &table[1]}) == value);
    CHECK(seen(Called{[&] { return value; }}) == value);
  }
}

TEST_CASE("every member of a comptime value counts") {
  Weighted weighted;
  weighted.push_back(2);
  for (const f32 value : {3.0F, 4.0F}) {
    weighted.gain = value;
    CHECK(seen(weighted) == 2 * value);
    CHECK(seen(PartlyReflected{1, value}) == 1 + value);
  }
  Mixed mixed{{{0, 1}}, {0, 10}, 1, 100, 0};
  CHECK(seen(mixed) == 112);
  mixed.parts[0].value = 2;
  CHECK(seen(mixed) == 113);
  mixed.taps[1] = 20;
  CHECK(seen(mixed) == 123);
  mixed.bits = 2;
  CHECK(seen(mixed) == 124);
  mixed.either = 0.0F;
  CHECK(seen(mixed) == 125);
  CHECK(is_looked_up(mixed));
}

TEST_CASE("comptime floats are told apart by their bits") {
  for (const f32 value : {0.0F, -0.0F, test::nan, 0.0F}) {
    CHECK(identical(seen(Padded{1, value}), value));
    CHECK(identical(seen(Hidden(value)), value));
  }
  CHECK(is_looked_up(Padded{1, test::nan}));
  // A compile runs the C++ at least twice, and a comparison once.
  const int before = runs;
  seen(Hidden(0));
  CHECK(runs == before + 1);
}
