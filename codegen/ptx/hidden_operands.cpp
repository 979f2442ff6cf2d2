#include "codegen/ptx/hidden_operands.hpp"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FormatVariadic.h>

namespace cube::ir {
namespace {

using llvm::StringRef;

/// A value is old in another block, or so many lines after its definition.
constexpr size_t old_after_lines = 64;
/// No longer computation is worth repeating.
constexpr size_t most_ancestors = 16;
/// ptxas sees no flag in a value that has more registers or branches behind it.
constexpr size_t most_choices = 64;

/// One line of a function. Its registers are views of its text.
struct Line {
  StringRef text;
  size_t number = 0;
  unsigned block = 0;
  /// `setp` of `setp.le.u32`. It is empty unless the line is an instruction that LLVM has chosen.
  StringRef name = {};
  llvm::SmallVector<StringRef, 1> results = {};
  llvm::SmallVector<StringRef, 3> sources = {};
  llvm::SmallVector<StringRef, 1> shifted = {};
  bool is_turned = false;

  [[nodiscard]] bool is(std::initializer_list<StringRef> names) const {
    return llvm::is_contained(names, name);
  }
  [[nodiscard]] bool is_logic() const { return is({"and", "or", "xor", "not"}); }
  /// Whether it is a conversion, and has a float type so many places before its name's end.
  [[nodiscard]] bool converts_with_float(unsigned place) const {
    StringRef opcode = llvm::getToken(text).first;
    for (; place != 0; --place) opcode = opcode.rsplit('.').first;
    const StringRef type = opcode.rsplit('.').second;
    return is({"cvt"}) && (type.starts_with('f') || type.starts_with("bf"));
  }
  [[nodiscard]] bool converts_float() const { return converts_with_float(0); }
  [[nodiscard]] bool makes_float() const { return converts_with_float(1); }
  [[nodiscard]] bool is_cheap() const {
    return is_logic() || is({"mov", "cvt", "add", "sub", "neg", "abs", "mul", "mad", "fma", "min",
                             "max", "shl", "shr", "shf", "bfe", "bfi", "prmt", "selp", "setp"});
  }

  void hide(StringRef source) {
    if (llvm::none_of(shifted, [&](StringRef done) { return done.begin() == source.begin(); }))
      shifted.push_back(source);
  }
};

void add_registers(StringRef text, llvm::SmallVectorImpl<StringRef>& registers) {
  while (!(text = text.drop_until([](char c) { return c == '%'; })).empty()) {
    registers.push_back(text.take_front(1 + text.drop_front().take_while(llvm::isAlnum).size()));
    text = text.drop_front(registers.back().size());
  }
}

void parse_instruction(Line& line) {
  const auto [opcode, operands] = llvm::getToken(line.text);
  line.name = opcode.split('.').first;
  const size_t results_end =
      line.is({"st", "red"}) ? 0 : operands.find(operands.ltrim().starts_with('{') ? '}' : ',');
  add_registers(operands.take_front(results_end), line.results);
  add_registers(operands.substr(results_end), line.sources);
}

/// Inline assembly may have several instructions in a line. Only their results are noted.
void parse_assembly(Line& line) {
  for (const StringRef text : llvm::split(line.text, ';')) {
    const size_t first = text.find('%');
    const bool is_list = text.take_front(first).rtrim().ends_with('{');
    add_registers(text.slice(first, text.find(is_list ? '}' : ',', first)), line.results);
  }
}

/// `setp.ge.u32 %p, %b, %a;` for `setp.le.u32 %p, %a, %b;`.
std::string turned(const Line& comparison) {
  std::string opcode = llvm::getToken(comparison.text).first.str();
  constexpr std::array<StringRef, 8> mirrored{"lt", "gt", "le", "ge", "lo", "hi", "ls", "hs"};
  constexpr size_t relation = StringRef("setp.").size();
  if (const auto* found = llvm::find(mirrored, opcode.substr(relation, 2)); found != mirrored.end())
    opcode.replace(relation, 2, mirrored.at(static_cast<size_t>(found - mirrored.begin()) ^ 1U));
  return llvm::formatv("\t{0} \t{1}, {2}, {3};", opcode, comparison.results[0],
                       comparison.sources[1], comparison.sources[0]);
}

std::string with_shifted_operands(Line& line) {
  llvm::sort(line.shifted, [](StringRef a, StringRef b) { return a.begin() < b.begin(); });
  std::string shifts = "\t{\n\t.reg .b32 \t%zero;\n\tmov.u32 \t%zero, %dynamic_smem_size;\n"
                       "\tshr.u32 \t%zero, %zero, 31;\n";
  std::string instruction;
  const char* copied = line.text.begin();
  for (const auto [number, operand] : llvm::enumerate(line.shifted)) {
    shifts += llvm::formatv("\t.reg .b{0} \t%same{1};\n\tshl.b{0} \t%same{1}, {2}, %zero;\n",
                            operand.starts_with("%rd") ? 64 : 32, number, operand);
    instruction += std::string(copied, operand.begin()) + "%same" + std::to_string(number);
    copied = operand.end();
  }
  return shifts + instruction + std::string(copied, line.text.end()) + "\n\t}";
}

class Function {
public:
  explicit Function(StringRef text) {
    unsigned block = 0;
    bool is_inline = false;
    for (const StringRef row : llvm::split(text, '\n')) {
      if (row.starts_with("$L") || row.starts_with("// %bb.")) ++block;
      if (row.contains(" inline asm")) is_inline = row.contains("// begin");
      Line& line = lines_.emplace_back(Line{row, lines_.size(), block});
      if (is_inline && !row.starts_with("\tdiv.rn"))
        parse_assembly(line);
      else if (row.size() > 1 && row[0] == '\t' && llvm::isAlpha(row[1]))
        parse_instruction(line);
    }
    for (Line& line : lines_)
      for (const StringRef result : line.results) definitions_[result].push_back(&line);
  }

  std::string rewritten() {
    for (Line& line : lines_) separate(line);
    for (Line& line : lines_) {
      if (line.converts_float() || line.makes_float()) hide_chosen_sources(line);
      if (shifts_negation(line) || unpacks_from_afar(line)) line.hide(line.sources[0]);
    }
    const auto text_of = [](Line& line) {
      if (line.is_turned) return turned(line);
      return line.shifted.empty() ? line.text.str() : with_shifted_operands(line);
    };
    return llvm::join(llvm::map_range(lines_, text_of), "\n");
  }

private:
  /// An old value that a machine instruction reads, where `line` names it.
  struct Operand {
    Line* line;
    StringRef name;
    bool is_multiplied;
  };
  using Operands = llvm::SmallVector<Operand, 4>;

  /// Null for a register that ptxas cannot compute again.
  [[nodiscard]] Line* repeatable(StringRef name) const {
    const auto lines = definitions_.lookup(name);
    return lines.size() == 1 && lines[0]->is_cheap() ? lines[0] : nullptr;
  }

  /// ptxas joins moves, bit operations and a product with its sum into one instruction.
  void add_operands(const Line& root, Line& line, unsigned depth, Operands& operands) const {
    for (const StringRef name : line.sources) {
      Line* source = repeatable(name);
      if (source == nullptr || !(name.starts_with("%r") || name.starts_with("%w"))) continue;
      if (source->block != root.block || root.number - source->number >= old_after_lines) {
        operands.push_back({&line, name, line.is({"mul", "shl"})});
      } else if (depth < 2 && (source->is({"mov"}) || (line.is_logic() && source->is_logic()) ||
                               (line.is({"add", "sub"}) && source->is({"mul", "shl"})))) {
        add_operands(root, *source, depth + 1, operands);
      }
    }
  }

  [[nodiscard]] bool is_computed_from(StringRef value, StringRef other) const {
    llvm::SmallSetVector<StringRef, most_ancestors> seen;
    seen.insert(value);
    for (size_t i = 0; i < std::min(seen.size(), most_ancestors); ++i)
      if (const Line* line = repeatable(seen[i])) seen.insert_range(line->sources);
    return value != other && seen.contains(other);
  }

  /// Whether the machine instruction may take `a` before `b`, which stand in one list.
  static bool may_precede(const Line& root, const Operand& a, const Operand& b) {
    // ptxas sorts what commutes by age, which is the safe order, but takes a product first.
    if (root.is({"add", "sub"})) return a.is_multiplied && !b.is_multiplied;
    if (root.is({"min", "max", "mul"}))
      return &a < &b && (root.text.contains(".hi") || root.text.contains(".wide"));
    return &a < &b || !root.is({"setp", "shl", "shr"});
  }

  void separate(Line& line) {
    Operands operands;
    add_operands(line, line, 0, operands);
    for (const Operand& b : operands) {
      if (llvm::none_of(operands, [&](const Operand& a) {
            return may_precede(line, a, b) && is_computed_from(a.name, b.name);
          }))
        continue;
      if (line.is({"setp"}) && line.results.size() == 1 && line.sources.size() == 2) {
        line.is_turned = true;
      } else {
        b.line->hide(b.name);
      }
    }
  }

  [[nodiscard]] bool shifts_negation(const Line& line) const {
    if (!line.is({"shr", "bfe"}) || !line.text.contains(".s32") || line.sources.size() != 1)
      return false;
    const Line* source = repeatable(line.sources[0]);
    for (size_t i = 0; i < most_ancestors && source != nullptr && source->is({"mov", "cvt"}); ++i)
      source = source->sources.empty() ? nullptr : repeatable(source->sources[0]);
    return source != nullptr && source->is({"neg"});
  }

  [[nodiscard]] bool unpacks_from_afar(const Line& line) const {
    if (!line.is({"and", "shr", "bfe", "prmt", "cvt"}) || line.sources.size() != 1) return false;
    const Line* source = repeatable(line.sources[0]);
    return source != nullptr && source->is({"prmt"}) && source->block != line.block;
  }

  /// Whether only constants and predicates go into a register, and perhaps not through a sum.
  [[nodiscard]] bool is_chosen(StringRef name, bool may_count) const {
    llvm::SmallSetVector<StringRef, most_ancestors> seen;
    seen.insert(name);
    for (size_t i = 0; i < std::min(seen.size(), most_choices); ++i) {
      if (seen[i].starts_with("%p")) continue;
      const auto found = definitions_.find(seen[i]);
      if (found == definitions_.end() || found->second.size() > most_choices) return false;
      for (const Line* line : found->second) {
        if (!line->is_cheap() || (!may_count && line->is({"add", "sub", "mad"}))) return false;
        seen.insert_range(line->sources);
      }
    }
    return seen.size() <= most_choices;
  }

  void hide_chosen_sources(Line& conversion) {
    for (const StringRef name : conversion.sources) {
      if (!is_chosen(name, conversion.converts_float())) continue;
      // A real 16-bit register is a copy of a wider one, which `avoid_ptxas_faults` has just made.
      Line* copy = name.starts_with("%h") ? repeatable(name) : nullptr;
      copy != nullptr ? copy->hide(copy->sources[0]) : conversion.hide(name);
    }
  }

  std::vector<Line> lines_;
  llvm::DenseMap<StringRef, llvm::SmallVector<Line*, 1>> definitions_;
};

} // namespace

std::string hide_operands(StringRef ptx) {
  // Each function names its registers anew.
  constexpr StringRef function_start = "\n{\n";
  std::vector<std::string> functions;
  for (const StringRef text : llvm::split(ptx, function_start))
    functions.push_back(Function(text).rewritten());
  return llvm::join(functions, function_start);
}

} // namespace cube::ir
