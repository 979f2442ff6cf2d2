#include "codegen/ptx/workarounds.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Support/Regex.h>

namespace cube::ir {
namespace {

using llvm::StringRef;
using Words = llvm::SmallVector<std::string, 4>;

/// LLVM's name for a 16-bit register. Here each becomes 32 bits whose high half is zero.
bool is_short(StringRef operand) { return operand.starts_with("%rs"); }

bool is_short_integer(StringRef type) {
  return llvm::is_contained({"b16", "u16", "s16", "u8", "s8"}, type);
}

bool is_integer(StringRef type) { return type.starts_with('u') || type.starts_with('s'); }

std::string as_list(const Words& values) {
  return values.size() == 1 ? values[0] : '{' + llvm::join(values, ", ") + '}';
}

/// `mul.lo.s16 %rs1, %rs2, 3;`, with the operands of a list in braces standing one by one.
struct Instruction {
  explicit Instruction(StringRef line) {
    const auto [name, rest] = llvm::getToken(line.trim().rtrim(';'));
    for (const StringRef part : llvm::split(name, '.')) opcode.push_back(part.str());
    for (const StringRef operand : llvm::split(rest, ','))
      operands.push_back(operand.trim(" \t{}").str());
  }

  [[nodiscard]] bool is(std::initializer_list<StringRef> names) const {
    return llvm::is_contained(names, opcode.front());
  }
  [[nodiscard]] bool has(StringRef modifier) const { return llvm::is_contained(opcode, modifier); }

  Words opcode;
  Words operands;
};

class Rewriter {
public:
  std::string rewrite(StringRef ptx) {
    for (StringRef line; !ptx.empty();) {
      std::tie(line, ptx) = ptx.split('\n');
      if (line.contains("// begin inline asm")) {
        const StringRef text = ptx.take_front(ptx.find("\t// end inline asm"));
        ptx = ptx.drop_front(text.size());
        through_halves(line.str() + '\n' + text.rtrim().str(), text, text);
      } else {
        rewrite_line(line);
      }
    }
    return with_declarations();
  }

private:
  static constexpr StringRef registers = "\t.reg .b16 \t%rs<";

  void keep(StringRef line) { out_ += line.str() + '\n'; }
  void emit(const std::string& opcode, const Words& operands) {
    keep('\t' + opcode + " \t" + llvm::join(operands, ", ") + ';');
  }
  std::string word() { return "%w" + std::to_string(words_++); }
  std::string half() { return "%h" + std::to_string(halves_++); }

  void rewrite_line(StringRef line) {
    if (line.starts_with(registers)) {
      return keep("\t.reg .b32 \t%rs<" + line.drop_front(registers.size()).str());
    }
    if (line.starts_with(".address_size")) return keep(line.str() + "\n.pragma \"nounroll\";");
    if (line.starts_with("\tst.")) return store(line);
    if (line.starts_with("\tselp.f32") && line.contains("0f80000000"))
      return emit("selp.b32", Instruction(line).operands);
    if (line.starts_with("\tld.param.") && (line.contains(".s8") || line.contains(".s16")))
      return load_signed_parameter(Instruction(line));
    if (line.starts_with("\tbfe.s32") && permute_signed_bytes(Instruction(line).operands)) return;
    if (!line.contains("%rs") || line.starts_with("\t.loc") || line.starts_with("\t.file"))
      return keep(line);

    Instruction op(line);
    if (op.is({"ld"})) {
      keep(line);
      for (const std::string& to : op.operands)
        if (op.has("s8") && is_short(to)) emit("and.b32", {to, to, "65535"});
    } else if (op.is({"mov"}) && op.has("b32") && op.operands.size() == 3) {
      line.find('{') < line.find(',') ? unpack(op.operands) : pack(op.operands);
    } else if (op.is({"cvt"}) && !op.has("sat")) {
      convert(op);
    } else if (is_short_integer(op.opcode.back()) && !op.is({"cvt", "atom"})) {
      compute(op);
    } else {
      through_halves(line);
    }
  }

  void load_signed_parameter(Instruction op) {
    const std::string type = op.opcode.back();
    op.opcode.back().front() = 'u';
    const std::string address = op.operands.pop_back_val();
    emit(llvm::join(op.opcode, "."), {as_list(op.operands), address});
    for (const std::string& to : op.operands)
      emit_cut((StringRef(to).starts_with("%rd") ? "cvt.s64." : "cvt.s32.") + type, {to, to});
  }

  /// Gives false unless the field is one or two whole bytes.
  bool permute_signed_bytes(const Words& operands) {
    unsigned first = 0;
    unsigned bits = 0;
    if (!llvm::to_integer(operands[2], first) || !llvm::to_integer(operands[3], bits) ||
        first % 8 != 0 || (bits != 8 && bits != 16) || first + bits > 32)
      return false;
    const unsigned last = (first + bits) / 8 - 1;
    unsigned selector = 0;
    for (unsigned byte = 0; byte < 4; ++byte)
      selector |= (byte < bits / 8 ? first / 8 + byte : 8 | last) << 4 * byte;
    emit("prmt.b32", {operands[0], operands[1], "0", "0x" + llvm::utohexstr(selector)});
    return true;
  }

  /// The operand as a 32-bit number, read as a `type`.
  std::string extended(const std::string& operand, StringRef type) {
    if (int64_t value = 0; !StringRef(operand).getAsInteger(0, value)) {
      return std::to_string(type == "s16" ? llvm::SignExtend64<16>(static_cast<uint64_t>(value))
                                          : value & 0xFFFF);
    }
    if (is_short(operand) && (type == "u16" || type == "b16")) return operand;
    std::string wide = word();
    emit("cvt." + type.take_front().str() + "32." + type.str(), {wide, operand});
    return wide;
  }

  /// Emits an instruction whose result may have high bits, and clears them.
  void emit_cut(const std::string& opcode, Words operands) {
    if (!is_short(operands[0])) return emit(opcode, operands);
    const std::string to = std::exchange(operands[0], word());
    emit(opcode, operands);
    emit("and.b32", {to, operands[0], "65535"});
  }

  void compute(Instruction op) {
    const bool only_low_bits =
        op.is({"add", "sub", "neg", "not", "shl"}) || (op.is({"mul", "mad"}) && op.has("lo"));
    const bool is_signed = op.opcode.back() == "s16" && !only_low_bits;
    // A shift's count, a selection's predicate and a wide sum's addend are not 16 bits.
    size_t end = op.operands.size();
    if (op.is({"shl", "shr", "selp"}) || (op.is({"mad"}) && op.has("wide"))) --end;
    for (size_t i = 1; i < end; ++i)
      op.operands[i] = extended(op.operands[i], is_signed ? "s16" : "u16");

    op.opcode.back().replace(1, 2, "32");
    const bool high_half = op.is({"mul"}) && op.has("hi");
    if (op.is({"mul", "mad"})) op.opcode[1] = "lo";
    const std::string opcode = llvm::join(op.opcode, ".");
    if (high_half) {
      const std::string to = std::exchange(op.operands[0], word());
      emit(opcode, op.operands);
      emit("shr.u32", {to, op.operands[0], "16"});
    } else {
      is_signed || only_low_bits ? emit_cut(opcode, op.operands) : emit(opcode, op.operands);
    }
  }

  /// LLVM converts a float to an integer only when it fits, so the wider conversion agrees.
  void convert(Instruction op) {
    std::string& to = op.opcode[op.opcode.size() - 2];
    std::string& from = op.opcode.back();
    if (is_short_integer(from)) {
      op.operands[1] = extended(op.operands[1], from);
      from = from.substr(0, 1) + "32";
    }
    const std::string result = op.operands[0];
    const bool cuts = is_short(result) && is_short_integer(to);
    if (cuts) op.operands[0] = word();
    if (to == "u16" || to == "s16") to = to.substr(0, 1) + "32";
    if (is_integer(to) && to.substr(1) == from.substr(1) && is_integer(from)) {
      emit("mov.b" + to.substr(1), op.operands);
    } else if (is_integer(to) && is_integer(from)) {
      emit(llvm::join(op.opcode, "."), op.operands);
    } else {
      if (is_integer(from) && is_short(op.operands[1])) {
        const std::string source = std::exchange(op.operands[1], word());
        emit("mov.b32", {op.operands[1], source});
      }
      through_halves('\t' + llvm::join(op.opcode, ".") + " \t" + llvm::join(op.operands, ", ") +
                     ';');
    }
    if (cuts) emit("and.b32", {result, op.operands[0], "65535"});
  }

  void pack(const Words& operands) {
    emit("prmt.b32",
         {operands[0], extended(operands[1], "u16"), extended(operands[2], "u16"), "0x5410"});
  }

  void unpack(const Words& operands) {
    if (is_short(operands[0])) emit("and.b32", {operands[0], operands[2], "65535"});
    if (is_short(operands[1])) emit("shr.u32", {operands[1], operands[2], "16"});
  }

  void through_halves(StringRef line) {
    const size_t results = line.find(line.find('{') < line.find(',') ? '}' : ',');
    through_halves(line.str(), line.substr(results), line.take_front(results));
  }

  /// Runs `text` on real 16-bit registers, which live no longer than it does.
  void through_halves(std::string text, StringRef read, StringRef written) {
    static const llvm::Regex short_register("%rs[0-9]+");
    const auto each = [&](StringRef part, auto visit) {
      for (llvm::SmallVector<StringRef, 1> found; short_register.match(part, &found);) {
        visit(found[0]);
        part = part.drop_front(static_cast<size_t>(found[0].end() - part.begin()));
      }
    };
    llvm::StringMap<std::string> halves;
    const std::string original = text;
    each(original, [&](StringRef name) {
      std::string& stand_in = halves[name];
      if (stand_in.empty()) stand_in = half();
      text = short_register.sub(stand_in, text);
    });
    each(read, [&](StringRef name) { emit("cvt.u16.u32", {halves[name], name.str()}); });
    keep(text);
    each(written, [&](StringRef name) { emit("cvt.u32.u16", {name.str(), halves[name]}); });
  }

  /// Cuts each stored register to the size of what is stored.
  void store(StringRef line) {
    const Instruction op(line);
    unsigned stored = 0;
    llvm::to_integer(op.opcode.back().substr(1), stored);
    Words values(op.operands.begin() + 1, op.operands.end());
    for (std::string& value : values) {
      const unsigned bits = StringRef(value).starts_with("%rd") ? 64 : 32;
      if (!StringRef(value).starts_with("%r") || bits <= stored) continue;
      const std::string whole = std::exchange(value, stored == 32 ? word() : half());
      emit((stored == 32 ? "cvt.u32.u" : "cvt.u16.u") + std::to_string(bits), {value, whole});
    }
    emit(llvm::join(op.opcode, "."), {op.operands[0], as_list(values)});
  }

  /// Declares the new registers at the start of each function.
  [[nodiscard]] std::string with_declarations() const {
    std::string declared = "\n{\n";
    if (words_ != 0) declared += "\t.reg .b32 \t%w<" + std::to_string(words_) + ">;\n";
    if (halves_ != 0) declared += "\t.reg .b16 \t%h<" + std::to_string(halves_) + ">;\n";
    return llvm::join(llvm::split(out_, "\n{\n"), declared);
  }

  std::string out_;
  unsigned words_ = 0;
  unsigned halves_ = 0;
};

} // namespace

void keep_parameters_loaded(llvm::Function& function) {
  if (function.isDeclaration() || function.getCallingConv() == llvm::CallingConv::PTX_Kernel)
    return;
  llvm::IRBuilder<> ir(&function.getEntryBlock(), function.getEntryBlock().getFirstInsertionPt());
  for (llvm::Argument& parameter : function.args())
    if (!parameter.use_empty()) ir.CreateIntrinsic(llvm::Intrinsic::fake_use, {}, {&parameter});
}

void load_flags_as_bytes(llvm::Function& function) {
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction);
    if (load == nullptr || !load->getType()->isIntegerTy(1)) continue;
    llvm::IRBuilder<> ir(load);
    load->replaceAllUsesWith(
        ir.CreateTrunc(ir.CreateLoad(ir.getInt8Ty(), load->getPointerOperand()), load->getType()));
    load->eraseFromParent();
  }
}

std::string avoid_ptxas_faults(StringRef ptx) { return Rewriter().rewrite(ptx); }

} // namespace cube::ir
