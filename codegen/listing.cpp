#include "codegen/listing.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/AssemblyAnnotationWriter.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/Support/FormattedStream.h>
#include <mlir/IR/AsmState.h>

namespace cube::ir {
namespace {

Listing rows_of(StringRef text) {
  Listing rows;
  for (const StringRef line : llvm::split(text.rtrim('\n'), '\n')) rows.push_back({line.str(), {}});
  return rows;
}

SmallVector<StringRef> words_of(StringRef line) {
  SmallVector<StringRef> words;
  llvm::SplitString(line, words);
  return words;
}

SourceLine line_in(const llvm::StringMap<std::string>& files, ArrayRef<StringRef> directive) {
  unsigned number = 0;
  if (directive.size() < 3 || !llvm::to_integer(directive[2], number)) return {};
  return {files.lookup(directive[1]), number};
}

/// The path of a `.file` or an `OpString`, whose folder may have quotes of its own.
std::string path_in(StringRef line) {
  return llvm::join(llvm::split(line.split('"').second.rsplit('"').first, "\" \""), "/");
}

class LineFinder final : public llvm::AssemblyAnnotationWriter {
public:
  void printInfoComment(const llvm::Value& value, llvm::formatted_raw_ostream& stream) override {
    const auto* instruction = dyn_cast<llvm::Instruction>(&value);
    const llvm::DILocation* at =
        instruction != nullptr ? instruction->getDebugLoc().get() : nullptr;
    if (at != nullptr)
      found.emplace_back(stream.getLine(), SourceLine{at->getFilename().str(), at->getLine()});
  }

  std::vector<std::pair<unsigned, SourceLine>> found;
};

} // namespace

std::string plain_name(StringRef file) {
  std::string name = file.str();
  std::ranges::replace_if(
      name, [](char c) { return !llvm::isPrint(c) || c == '"' || c == '\\'; }, '?');
  return name;
}

SourceLine source_of(mlir::Location loc) {
  const auto line = loc->findInstanceOf<mlir::FileLineColLoc>();
  return line ? SourceLine{plain_name(line.getFilename()), line.getLine()} : SourceLine{};
}

Listing listing_of(Operation* root) {
  std::string text;
  mlir::AsmState::LocationMap places;
  mlir::AsmState state(root, mlir::OpPrintingFlags().useLocalScope().assumeVerified(), &places);
  llvm::raw_string_ostream stream(text);
  root->print(stream, state);
  Listing rows = rows_of(text);
  for (const auto& [op, place] : places)
    if (place.first - 1 < rows.size()) rows[place.first - 1].source = source_of(op->getLoc());
  return rows;
}

Listing listing_of(const llvm::Module& module) {
  std::string text;
  LineFinder finder;
  llvm::raw_string_ostream stream(text);
  module.print(stream, &finder);
  Listing rows = rows_of(text);
  for (auto& [row, source] : finder.found) rows.at(row).source = std::move(source);
  for (Row& row : rows) row.text = StringRef(row.text).split(", !dbg !").first;
  std::erase_if(rows, [](const Row& row) { return row.text.starts_with('!'); });
  return rows;
}

Listing listing_of_assembly(StringRef text) {
  Listing all = rows_of(text);
  llvm::StringMap<std::string> files;
  for (const Row& row : all) {
    const auto words = words_of(row.text);
    if (words.size() > 2 && words[0] == ".file") files[words[1]] = path_in(row.text);
  }
  Listing rows;
  SourceLine current;
  for (Row& row : all) {
    const auto words = words_of(row.text);
    const StringRef first = words.empty() ? "" : words[0];
    if (first == ".section" && words.size() > 1 && words[1].starts_with(".debug")) break;
    if (first == ".loc") current = line_in(files, words);
    if (first == ".loc" || first == ".file" || first.starts_with("$L__tmp") ||
        first.starts_with(".Ltmp"))
      continue;
    const bool is_instruction = row.text.starts_with('\t') && !first.empty() &&
                                (llvm::isAlpha(first[0]) || first[0] == '@');
    rows.push_back({std::move(row.text), is_instruction ? current : SourceLine{}});
  }
  return rows;
}

// A line lasts until the next one, or the end of its block.
Listing listing_of_spirv(StringRef text) {
  llvm::StringMap<std::string> files;
  Listing rows;
  SourceLine current;
  for (Row& row : rows_of(text)) {
    const auto words = words_of(row.text);
    const StringRef operation = words.size() > 2 && words[1] == "=" ? words[2] : "";
    if (operation == "OpString") {
      files[words[0]] = path_in(row.text);
    } else if (!words.empty() && words[0] == "OpLine") {
      current = line_in(files, words);
    } else {
      if (operation == "OpLabel" || operation.starts_with("OpType") ||
          operation.starts_with("OpConstant"))
        current = {};
      rows.push_back({std::move(row.text), current});
    }
  }
  return rows;
}

} // namespace cube::ir
