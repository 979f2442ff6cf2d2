// Printing, assertions and inline PTX. Users' text is data here: it is escaped for the language
// that it ends up in.

#include "ir/trace/promotion.hpp"
#include "ir/trace/record.hpp"

#include <llvm/ADT/StringExtras.h>

namespace cube::detail::builder {

using namespace ir;

namespace {

/// CUDA's printf takes no more.
constexpr size_t most_printed_values = 32;

/// The type that printf takes a value as, and a conversion with enough digits to tell it apart.
std::pair<DType, const char*> conversion_for(DType type) {
  if (type == DType::f64) return {DType::f64, "%.17g"};
  if (type == DType::f32) return {DType::f64, "%.9g"};
  if (is_real(type) || is_small_float(type)) return {DType::f64, "%.5g"};
  if (is_signed(type)) return {DType::i64, "%lld"};
  return {DType::u64, "%llu"};
}

void append_value(Tracer& tracer, const Operand& operand, std::string& format, Values& values) {
  if (operand.form == Operand::Form::number) {
    format += to_string(operand.number);
    return;
  }
  const Operand whole = unpromoted(tracer, operand, {"printed", 0, 0, false});
  const auto [type, conversion] = conversion_for(tracer.dtype(whole));
  const Value value = tracer.value(whole, type);
  const unsigned width = width_of(value);
  for (unsigned lane = 0; lane < width; ++lane) values.push_back(tracer.ops.lanes(value, lane));
  const std::string lanes = llvm::join(SmallVector<StringRef>(width, conversion), ", ");
  format += width == 1 ? lanes : '[' + lanes + ']';
}

/// Turns the `%0` and `%%` of CUDA C++ into LLVM's `${0}` and `%`.
std::string llvm_assembly(const Tracer& tracer, StringRef text, size_t operands) {
  std::string result;
  while (!text.empty()) {
    size_t number = 0;
    if (text.consume_front("%%")) {
      result += '%';
    } else if (text.size() > 1 && text[0] == '%' && llvm::isDigit(text[1])) {
      text = text.drop_front();
      if (text.consumeInteger(10, number) || number >= operands) {
        tracer.refuse("inline_ptx names %{0}, but has {1} results and operands", number, operands);
      }
      result += "${" + std::to_string(number) + '}';
    } else {
      if (text[0] == '\0') tracer.refuse("inline_ptx cannot hold a NUL character");
      result.append(text[0] == '$' ? 2 : 1, text[0]);
      text = text.drop_front();
    }
  }
  return result;
}

} // namespace

void print(std::string_view format, std::initializer_list<Operand> values, Where where) {
  record({where, format, values}, [&](Tracer& tracer) {
    std::string c_format;
    Values printed;
    size_t holes = 0;
    for (StringRef rest = format; !rest.empty();) {
      if (rest.consume_front("{}")) {
        if (holes < values.size())
          append_value(tracer, std::data(values)[holes], c_format, printed);
        ++holes;
        continue;
      }
      const char next = rest[0];
      if (next != '\0') c_format.append(next == '%' ? 2 : 1, next);
      rest = rest.drop_front(rest.starts_with("{{") || rest.starts_with("}}") ? 2 : 1);
    }
    if (holes != values.size()) {
      tracer.refuse("print has {0} places for {1} values; write {{} once for each", holes,
                    values.size());
    }
    if (printed.size() > most_printed_values) {
      tracer.refuse("print takes at most {0} lanes, not {1}; use several", most_printed_values,
                    printed.size());
    }
    tracer.ops.make<PrintOp>(c_format + '\n', printed);
  });
}

void fail(std::string_view message, Where where) {
  record({where, message}, [&](Tracer& tracer) { tracer.ops.make<FailOp>(StringRef(message)); });
}

void inline_ptx(std::string_view text, std::span<const Slot> results,
                std::span<const Operand> values, Where where) {
  record({where, text, results, values}, [&](Tracer& tracer) {
    if (!tracer.specialization().features.inline_ptx) {
      tracer.refuse("this device lacks the feature inline_ptx; write another way under if "
                    "(!features().inline_ptx)");
    }
    Values operands;
    SmallVector<Type> types;
    for (const Slot result : results) types.push_back(tracer.type_of(tracer.cell(result).type));
    for (const Operand& value : values)
      operands.push_back(tracer.value(value, tracer.dtype(value)));
    auto op = tracer.ops.make<InlinePtxOp>(
        types, llvm_assembly(tracer, text, results.size() + values.size()), operands);
    for (auto [result, value] : llvm::zip(results, op.getResults()))
      tracer.write(tracer.cell(result), value);
  });
}

} // namespace cube::detail::builder
