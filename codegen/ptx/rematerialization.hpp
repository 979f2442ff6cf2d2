#pragma once

#include <llvm/ADT/StringRef.h>

#include <string>

namespace cube::ir {

/// Rewrites PTX so that ptxas 12.9, and the one in drivers up to 580, rematerialize it rightly.
///
/// To save registers, ptxas computes an old value again where it is used. Take
///
///     shl.b32 %b, %i, 3;   add.s32 %a, %b, 8;   ...much later...   setp.le.u32 %p, %a, %b;
///
/// For the first operand it computes `%b` again, and from that `%a`. It then takes the second
/// operand for done, and the instruction reads a register that nothing has written. So it fails
/// where one machine instruction has two old operands, of which the first is computed from the
/// second. Such a comparison is turned round here. Any other instruction reads `%b` through a shift
/// by a zero that ptxas cannot see.
std::string separate_related_operands(llvm::StringRef ptx);

} // namespace cube::ir
