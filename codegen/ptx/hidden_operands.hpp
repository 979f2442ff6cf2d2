#pragma once

#include <llvm/ADT/StringRef.h>

#include <string>

namespace cube::ir {

/// Makes some instructions read an operand through a shift by a zero that ptxas cannot see. This
/// avoids these faults of ptxas, which the one in drivers up to 580 has.
///
/// To save registers, ptxas computes an old value again where it is used. Take
///
///     shl.b32 %b, %i, 3;   add.s32 %a, %b, 8;   ...much later...   setp.le.u32 %p, %a, %b;
///
/// For the first operand it computes `%b` again, and from that `%a`. It then takes the second
/// operand for done, and the instruction reads a register that nothing has written. So it fails
/// where one machine instruction has two old operands, of which the first is computed from the
/// second. Such a comparison is turned round, and any other instruction has `%b` hidden.
///
/// It takes a conversion from a float whose bits are a selected 0 or 1 for one from a bool, so the
/// least subnormal becomes 1.0. And it negates a float that was a bool without a -0. Any source
/// that predicates choose among constants is hidden.
///
/// It joins `(-x >> n) + y` into one instruction that negates after it shifts.
///
/// It takes a part of a packed word from the register that went into it, even if a branch that has
/// become a predicate has since changed that.
std::string hide_operands(llvm::StringRef ptx);

} // namespace cube::ir
