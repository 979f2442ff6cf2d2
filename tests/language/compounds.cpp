// Structs, arrays, enums, complex numbers and variants.

#include "support/test.hpp"

using namespace test;

namespace {

enum class Kind : u8 { dust, rock, star = 200 };

struct Vec {
  CUBE_MEMBERS((f32, x), (f32, y));
  bool operator==(const Vec&) const = default;
};

struct Body {
  // NOLINTNEXTLINE(*-avoid-c-arrays)
  CUBE_MEMBERS((Kind, kind), (Vec, at), (i16[3], counts), (std::array<Vec, 2>, path), (f64, mass));
  bool operator==(const Body&) const = default;
};

Body body_number(std::size_t number) {
  const auto n = static_cast<f32>(number);
  return {number % 2 == 0 ? Kind::rock : Kind::star, {n, -n}, {1, 2, 3}, {{{n, 1}, {2, n}}}, 0.5};
}

std::vector<Body> bodies_from(std::size_t count, const auto& number_of) {
  return tabulate<Body>(count, [&](std::size_t i) { return body_number(number_of(i)); });
}

void change(Slice<Body> bodies, Var<Body> model, Comptime<bool> in_place) {
  const auto apply = [&](Var<Body>& body) {
    const auto u = unit_pos();
    body.counts[u % 3] += model.counts[2];
    body.path[u % 2].y = body.path[1 - u % 2].x;
    cube_switch (body.kind) {
      cube_case (Kind::star) body.at = {body.at.y, body.at.x};
      cube_default body.kind = model.kind;
    }
  };
  if (in_place) return apply(bodies[unit_pos()]);
  auto copy = bodies[unit_pos()];
  apply(copy);
  bodies[unit_pos()] = copy;
}

struct Circle {
  CUBE_MEMBERS((f32, radius), (bool, is_filled));
};

struct Bar {
  CUBE_MEMBERS((i8, tilt), (f16, width), (f64, length));
};

using Figure = Variant<Circle, Bar, i16, std::monostate>;

struct Size {
  Var<f32> operator()(const Var<Circle>& c) const {
    return select(c.is_filled, c.radius, -c.radius);
  }
  Var<f32> operator()(const Var<Bar>& b) const {
    return cast<f32>(b.length) * b.width + cast<f32>(b.tilt);
  }
  Var<f32> operator()(const Var<i16>& n) const { return cast<f32>(n); }
  Var<f32> operator()(const Var<std::monostate>& /*nothing*/) const { return 0; }
};

using Complex = std::complex<f32>;

} // namespace

TEST_CASE("members are read by name, as values and in memory") {
  std::vector<Body> wanted = bodies_from(6, std::identity());
  for (std::size_t u = 0; u < wanted.size(); ++u) {
    Body& body = wanted[u];
    std::span(body.counts)[u % 3] += 30;
    body.path.at(u % 2).y = body.path.at(1 - u % 2).x;
    if (body.kind == Kind::star) std::swap(body.at.x, body.at.y);
    if (body.kind != Kind::star) body.kind = Kind::dust;
  }
  for (const bool in_place : {false, true}) {
    const auto bodies = device().upload(bodies_from(6, std::identity()));
    launch<change>(device(), one_cube(6), bodies, Body{Kind::dust, {}, {10, 20, 30}, {}, 0},
                   in_place);
    CHECK(bodies.read() == wanted);
  }
}

TEST_CASE("structs are made from braces, selected and shuffled") {
  const auto kernel = [](Slice<Body> out) {
    const Var<f32> n = cast<f32>(unit_pos());
    const Var<Kind> kind = select(unit_pos() % 2 == 0, Var<Kind>(Kind::rock), Kind::star);
    const Var<Body> own = {kind, {n, -n}, {1, 2, 3}, {{n, 1}, {2, n}}, 0.5};
    out[unit_pos()] = select(unit_pos() == 3, body_number(9), plane_shuffle_xor(own, 1));
  };
  CHECK((run<kernel, Body>(one_cube(4), 4)) ==
        bodies_from(4, [](std::size_t i) { return i == 3 ? 9 : i ^ 1U; }));
}

TEST_CASE("an array's traced index is guarded") {
  const auto kernel = [](Slice<i32> out, Slice<Body> bodies) {
    Var<std::array<std::array<i32, 2>, 2>> grid = {{1, 2}, {3, 4}};
    grid[unit_pos()][cast<i32>(unit_pos()) - 1] = 9;
    bodies[0].counts[unit_pos() + 3] = 7;
    out[unit_pos()] = grid[unit_pos()][0] + bodies[0].counts[unit_pos() + 2];
  };
  CHECK_GUARDED((run<kernel, i32>(one_cube(3), 3, device().upload({body_number(0)}))), {4, 9, 0});
  CHECK_REFUSED("an array of 3 has no element 3", run_body<i16>(one_cube(), 1, [](Slice<i16> out) {
                  out[0] = Var<Body>().counts[3];
                }));
}

TEST_CASE("enums compare, convert and are elements") {
  const auto kernel = [](Slice<Kind> kinds, Slice<i32> numbers, Var<Kind> least) {
    const Var<Kind> kind = kinds[unit_pos()];
    numbers[unit_pos()] = select(kind >= least && kind != Kind::dust, cast<i32>(kind), -1);
    kinds[unit_pos()] = cast<Kind>(unit_pos());
  };
  const auto kinds = device().upload({Kind::star, Kind::dust});
  const auto numbers = device().zeros<i32>(2);
  launch<kernel>(device(), one_cube(2), kinds, numbers, Kind::rock);
  CHECK_SAME(numbers.read(), {200, -1});
  CHECK(kinds.read() == std::vector{Kind::dust, Kind::rock});
}

TEST_CASE("complex numbers compute as std::complex does") {
  const auto formula = [](auto a, auto b, auto radius) {
    a *= b;
    a -= 2.0F * conj(b) / radius;
    return std::array{a / b + 1.0F, exp(b) - log(b), polar(abs(a), arg(b)) * norm(b),
                      b * Complex(0, 1e30F) / (a * 1e30F)};
  };
  const auto kernel = [](Slice<Complex> out, Slice<const Complex> in, Var<Complex> b) {
    const auto results = decltype(formula)()(Var<Complex>(in[unit_pos()]), b, Var<f32>(4));
    for (u32 i = 0; i < 4; ++i) out[4 * unit_pos() + i] = results.at(i);
  };
  const std::vector<Complex> in{{1, 2}, {-3, 0.5F}, {0, -7}};
  const auto got = run<kernel, Complex>(one_cube(3), 12, device().upload(in), Complex(0.5F, -1.5F));
  for (std::size_t i = 0; i < got.size(); ++i) {
    Complex a = in[i / 4];
    const Complex b(0.5F, -1.5F);
    a = a * b - 2.0F * std::conj(b) / 4.0F;
    const std::array wanted{a / b + 1.0F, std::exp(b) - std::log(b),
                            std::polar(std::abs(a), std::arg(b)) * std::norm(b),
                            b * Complex(0, 1) / a};
    CHECK(std::abs(got[i] - wanted.at(i % 4)) <= 1e-5F * std::abs(wanted.at(i % 4)));
  }
}

TEST_CASE("a real leaves the sign of an imaginary zero alone, and so the side of a branch cut") {
  const auto kernel = [](Slice<Complex> out, Var<Complex> z) {
    out[0] = sqrt(z + 1.0F);
    out[1] = sqrt(-4.0F - z * 0.0F - Var<f32>(0));
    out[2] = exp(-20.0F * z);
    out[3] = sqrt(Var<Complex>(3, -4));
  };
  const auto out = device().zeros<Complex>(4);
  launch<kernel>(device(), one_cube(), out, Complex(-5, -0.0F));
  CHECK_SAME(out.as<f32>().read(), {0, -2, 0, 2, infinity, 0, 2, -1});
}

TEST_CASE("a Variant holds one of its types, on the host and in a kernel") {
  const auto kernel = [](Slice<f32> sizes, Slice<Figure> figures, Var<Figure> spare) {
    auto& figure = figures[unit_pos()];
    sizes[unit_pos()] = figure.visit(Size()) + 100 * figure.get<Circle>().radius;
    cube_if (figure.holds<Circle>()) {
      figure = Var<Bar>{-3, 2, figure.get<Circle>().radius};
    } cube_else cube_if (figure.index() == 1) {
      figure = spare;
    }
  };
  const auto figures = device().upload<Figure>({Circle{2, false}, Bar{-1, f16(0.5), 8}, i16{-300}});
  CHECK_SAME((run<kernel, f32>(one_cube(3), 3, figures, Circle{5, true})), {198, 3, -300});
  const std::vector<Figure> after = figures.read();
  const Bar bar = after[0].get<Bar>();
  CHECK((bar.tilt == -3 && bar.width == f16(2) && bar.length == 2));
  CHECK((after[1].get<Circle>().is_filled && after[1].get<Circle>().radius == 5));
  CHECK((after[2].index() == 2 && after[2].get<i16>() == -300 && after[2].get<Bar>().tilt == 0));
}

TEST_CASE("a std::variant parameter compiles a kernel for each alternative") {
  const auto kernel = [](Slice<f32> out,
                         std::variant<std::monostate, Var<f32>, Slice<const f32>> bias) {
    out[0] = 1;
    if (const auto* one = std::get_if<1>(&bias)) out[0] += *one;
    if (const auto* each = std::get_if<2>(&bias)) out[0] += (*each)[1];
  };
  using Bias = std::variant<std::monostate, f32, Buffer<f32>>;
  CHECK_SAME((run<kernel, f32>(one_cube(), 1, Bias())), {1});
  CHECK_SAME((run<kernel, f32>(one_cube(), 1, Bias(2.0F))), {3});
  CHECK_SAME((run<kernel, f32>(one_cube(), 1, Bias(device().upload({5.0F, 6.0F})))), {7});
}

TEST_CASE("a Constant is indexed by a traced value, and guarded") {
  const auto kernel = [](Slice<f32> out, Comptime<std::vector<u8>> bytes) {
    const Constant<Body> bodies({body_number(4), body_number(7)});
    const Constant table(*bytes);
    const Constant<f16> halves{f16(0.5), f16(0.25)};
    out[unit_pos()] = bodies[unit_pos() % 2].path[0].x + cast<f32>(table[unit_pos()]) + halves[1];
  };
  CHECK_SAME((run<kernel, f32>(one_cube(3), 3, std::vector<u8>{10, 20, 30})),
             {14.25, 27.25, 34.25});
  CHECK_GUARDED((run<kernel, f32>(one_cube(2), 2, std::vector<u8>{50})), {54.25, 7.25});
  CHECK_REFUSED("at most 65536 bytes in all",
                run<kernel, f32>(one_cube(), 1, std::vector<u8>(65500)));
}
