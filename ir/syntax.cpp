// The text form of the operations that declare block arguments.

#include "ir/dialect.hpp"

namespace cube::ir {

using mlir::failure;
using mlir::OpAsmParser;
using mlir::ParseResult;
using mlir::success;

ParseResult KernelOp::parse(OpAsmParser& parser, mlir::OperationState& result) {
  mlir::StringAttr title;
  SmallVector<OpAsmParser::Argument> arguments;
  mlir::Region* body = result.addRegion();
  if (parser.parseSymbolName(title, getTitleAttrName(result.name), result.attributes) ||
      parser.parseArgumentList(arguments, OpAsmParser::Delimiter::Paren, /*allowType=*/true) ||
      parser.parseOptionalAttrDictWithKeyword(result.attributes) ||
      parser.parseRegion(*body, arguments)) {
    return failure();
  }
  if (body->empty()) body->emplaceBlock();
  return success();
}

void KernelOp::print(mlir::OpAsmPrinter& printer) {
  printer << ' ';
  printer.printSymbolName(getTitle());
  printer << '(';
  llvm::interleaveComma(getBody()->getArguments(), printer, [&](mlir::BlockArgument argument) {
    printer.printRegionArgument(argument);
  });
  printer << ')';
  printer.printOptionalAttrDictWithKeyword((*this)->getAttrs(), {getTitleAttrName()});
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

namespace {

/// Parses `= %begin to %end step %step (down %down)? : type` and counts the operands.
ParseResult parse_range(OpAsmParser& parser, OpAsmParser::Argument& counter,
                        mlir::OperationState& result, std::array<int32_t, 3>& segments) {
  SmallVector<OpAsmParser::UnresolvedOperand> range(3);
  SmallVector<OpAsmParser::UnresolvedOperand> down;
  if (parser.parseEqual() || parser.parseOperand(range[0]) || parser.parseKeyword("to") ||
      parser.parseOperand(range[1]) || parser.parseKeyword("step") ||
      parser.parseOperand(range[2])) {
    return failure();
  }
  if (succeeded(parser.parseOptionalKeyword("down")) && parser.parseOperand(down.emplace_back())) {
    return failure();
  }
  segments[0] = 3;
  segments[1] = static_cast<int32_t>(down.size());
  return failure(parser.parseColonType(counter.type) ||
                 parser.resolveOperands(range, counter.type, result.operands) ||
                 parser.resolveOperands(down, parser.getBuilder().getI1Type(), result.operands));
}

} // namespace

ParseResult LoopOp::parse(OpAsmParser& parser, mlir::OperationState& result) {
  std::array<int32_t, 3> segments{};
  SmallVector<OpAsmParser::Argument> arguments;
  OpAsmParser::Argument counter;
  const mlir::OptionalParseResult counted = parser.parseOptionalArgument(counter);
  if (counted.has_value()) {
    if (*counted || parse_range(parser, counter, result, segments)) return failure();
    arguments.push_back(counter);
  }
  if (succeeded(parser.parseOptionalKeyword("carry"))) {
    SmallVector<OpAsmParser::Argument> carried;
    SmallVector<OpAsmParser::UnresolvedOperand> inits;
    if (parser.parseAssignmentList(carried, inits) || parser.parseArrowTypeList(result.types) ||
        parser.resolveOperands(inits, result.types, parser.getNameLoc(), result.operands)) {
      return failure();
    }
    for (auto [argument, type] : llvm::zip(carried, result.types)) argument.type = type;
    arguments.append(carried);
    segments[2] = static_cast<int32_t>(inits.size());
  }
  result.getOrAddProperties<Properties>().operandSegmentSizes = segments;
  return failure(parser.parseRegion(*result.addRegion(), arguments) ||
                 parser.parseOptionalAttrDict(result.attributes));
}

void LoopOp::print(mlir::OpAsmPrinter& printer) {
  if (has_range()) {
    printer << ' ' << counter() << " = " << first() << " to " << limit() << " step " << step();
    if (getDown()) printer << " down " << getDown();
    printer << " : " << counter().getType();
  }
  if (!getInits().empty()) {
    printer << " carry(";
    llvm::interleaveComma(llvm::zip(carried(), getInits()), printer, [&](auto pair) {
      printer << std::get<0>(pair) << " = " << std::get<1>(pair);
    });
    printer << ") -> (" << getResultTypes() << ')';
  }
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
  printer.printOptionalAttrDict((*this)->getAttrs(), {getOperandSegmentSizeAttr()});
}

} // namespace cube::ir
