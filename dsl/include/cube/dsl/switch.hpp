#pragma once

// cube_switch (x) {
//   cube_case (0) { ... }
//   cube_case (1, 2) { ... }
//   cube_default { ... }
// }
//
// One body runs, and none falls through. `cube_break` belongs to the loop around the switch.

#include <cube/dsl/control.hpp>
#include <cube/dsl/convert.hpp>

#include <vector>

namespace cube::detail {

class SwitchBody : public BodyPasses {
public:
  template <Numeric X>
  explicit SwitchBody(const X& value, Where where = Where::current())
      : BodyPasses(Construct::switch_body, where), outer_(innermost) {
    static_assert(Traced<X> && Integer<X>,
                  "cube_switch takes a traced scalar integer; use a plain switch on a host value");
    type_ = dtype_of<ElementOf<X>>;
    value_.slot = builder::control_value(type_, operand(value), where);
    if (!enter()) next();
    innermost = this;
  }
  template <Enum E>
  explicit SwitchBody(const Var<E>& value, Where where = Where::current())
      : SwitchBody(number_of(value), where) {}
  SwitchBody(const SwitchBody&) = delete;
  SwitchBody& operator=(const SwitchBody&) = delete;
  ~SwitchBody() { innermost = outer_; }

  void next() { is_open_ = !leave(); }

  template <class... Labels>
  static Var<bool> is_case(Where where, Labels... labels) {
    static_assert(((HostNumber<Labels> || std::is_enum_v<Labels>) && ...),
                  "a case is a comptime number; use cube_if for a traced one");
    SwitchBody& self = open_one(where);
    Var<bool> matches = false;
    for (const Number label : {Number::of(host_value(labels))...}) {
      for (const u64 earlier : self.labels_) {
        if (earlier == label.bits)
          builder::refuse("this switch has the case " + to_string(label) + " already", where);
      }
      self.labels_.push_back(label.bits);
      matches |= Var<bool>(builder::apply(
          Op::equal, self.type_, {self.value_, {Operand::Form::number, {}, label}}, where));
    }
    self.matched_ |= matches;
    return matches;
  }

  static Var<bool> is_default(Where where = Where::current()) {
    SwitchBody& self = open_one(where);
    self.has_default_ = true;
    return !self.matched_;
  }

private:
  static SwitchBody& open_one(Where where) {
    if (innermost == nullptr) builder::refuse("this case is not inside a cube_switch", where);
    if (innermost->has_default_)
      builder::refuse("cube_default must be the last case of its switch", where);
    return *innermost;
  }

  static inline thread_local SwitchBody* innermost = nullptr;

  Operand value_;
  DType type_ = DType::u32;
  SwitchBody* outer_;
  Var<bool> matched_ = false;
  std::vector<u64> labels_;
  bool has_default_ = false;
};

} // namespace cube::detail

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name
#define CUBE_DETAIL_SWITCH(body, ...)                                                              \
  for (::cube::detail::SwitchBody body(__VA_ARGS__); body.more(); body.next())
/// Chooses a case by a traced value. No case falls through.
#define cube_switch(...) CUBE_DETAIL_SWITCH(CUBE_DETAIL_NAME(__COUNTER__), __VA_ARGS__)
/// A block for these comptime values.
#define cube_case(...)                                                                             \
  CUBE_DETAIL_IF(CUBE_DETAIL_NAME(__COUNTER__), case_body,                                         \
                 ::cube::detail::SwitchBody::is_case(CUBE_DETAIL_HERE, __VA_ARGS__))
/// The block for all other values.
#define cube_default                                                                               \
  CUBE_DETAIL_IF(CUBE_DETAIL_NAME(__COUNTER__), default_body,                                      \
                 ::cube::detail::SwitchBody::is_default())
