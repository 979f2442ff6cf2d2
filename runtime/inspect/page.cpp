#include "runtime/inspect/page.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <page_assets.hpp>

#include <filesystem>
#include <set>

namespace cube::detail {
namespace {

using llvm::StringRef;

std::string escaped(StringRef text) {
  std::string result;
  llvm::raw_string_ostream stream(result);
  llvm::printHTMLEscaped(text, stream);
  return result;
}

std::vector<std::string> lines_in(const std::string& path) {
  constexpr std::uintmax_t largest = 4U << 20U;
  std::error_code problem;
  if (std::filesystem::file_size(path, problem) > largest || problem) return {};
  const auto file = llvm::MemoryBuffer::getFile(path);
  std::vector<std::string> lines;
  if (file)
    llvm::append_range(lines,
                       llvm::map_range(llvm::split((*file)->getBuffer().rtrim('\n'), '\n'),
                                       [](StringRef line) { return line.rtrim('\r').str(); }));
  return lines;
}

class Writer {
public:
  explicit Writer(const Page& page) : page_(page), out_(html_) {
    for (const Page::Stage& stage : page.stages) {
      for (const ir::Row& row : stage.rows)
        if (row.source.number != 0) used_[row.source.file].insert(row.source.number);
    }
  }

  std::string write() {
    out_ << "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
         << "<meta name=viewport content='width=device-width'>\n<title>" << escaped(page_.title)
         << "</title>\n<style>" << page_style << "</style>\n<header><h1>" << escaped(page_.title)
         << "</h1><dl>";
    for (const auto& [label, value] : page_.figures)
      out_ << "<div><dt>" << escaped(label) << "<dd>" << escaped(value) << "</div>";
    out_ << "</dl></header>\n<main>\n";
    write_sources();
    write_stages();
    write_code();
    out_ << "</main>\n<script>" << page_script << "</script>\n";
    return html_;
  }

private:
  /// What ties a line of source to its rows.
  std::string mark(const std::string& file, unsigned line) {
    return llvm::formatv(" data-at={0}:{1}", std::distance(used_.begin(), used_.find(file)), line);
  }

  void write_rows(const ir::Listing& rows) {
    for (const auto& [text, source] : rows)
      out_ << "<p" << (source.number != 0 ? mark(source.file, source.number) : "") << '>'
           << escaped(text) << "</p>";
  }

  void write_sources() {
    out_ << "<section id=source><h2>C++ <select aria-label=File>";
    for (const auto& [file, lines] : used_)
      out_ << "<option>" << escaped(llvm::sys::path::filename(path_of(file))) << "</option>";
    out_ << "</select></h2><div class=rows></div>";
    for (const auto& [file, lines] : used_) {
      const std::vector<std::string> text = lines_in(path_of(file));
      const auto write_line = [&, &name = file, &marked = lines](unsigned number, StringRef line) {
        out_ << "<p data-line=" << number
             << (marked.contains(number) ? mark(name, number) + " tabindex=0" : "") << '>'
             << escaped(line) << "</p>";
      };
      out_ << "<template>";
      for (auto [i, line] : llvm::enumerate(text)) write_line(static_cast<unsigned>(i + 1), line);
      for (const unsigned number : lines)
        if (number > text.size()) write_line(number, "(not found in " + path_of(file) + ')');
      out_ << "</template>\n";
    }
    out_ << "</section>\n";
  }

  void write_stages() {
    const auto same = [](const ir::Row& a, const ir::Row& b) {
      return a.text == b.text && a.source.number == b.source.number &&
             a.source.file == b.source.file;
    };
    const ir::Listing* before = nullptr;
    out_ << "<nav><h2>Stage <span>ms</span></h2><div>";
    std::vector<const ir::Listing*> distinct;
    for (const Page::Stage& stage : page_.stages) {
      const bool is_new = before == nullptr || !std::ranges::equal(*before, stage.rows, same);
      if (is_new) distinct.push_back(&stage.rows);
      before = &stage.rows;
      out_ << llvm::formatv("<button data-rows={0}{1}>{2}<span>{3:f2}</span></button>",
                            distinct.size() - 1,
                            stage.is_code ? " disabled"
                            : is_new      ? ""
                                          : " class=same title='Changed nothing'",
                            escaped(stage.name), stage.seconds * 1e3);
      if (stage.is_code) distinct.pop_back();
    }
    out_ << "</div></nav>\n<section id=stage><h2></h2><div class=rows></div>";
    for (const ir::Listing* rows : distinct) {
      out_ << "<template>";
      write_rows(*rows);
      out_ << "</template>\n";
    }
    out_ << "</section>\n";
  }

  void write_code() {
    out_ << "<section id=code><h2>Final code</h2><div class=rows>";
    const auto code = llvm::find_if(page_.stages, [](const auto& stage) { return stage.is_code; });
    write_rows(code != page_.stages.end() ? code->rows : ir::Listing{{"(none)", {}}});
    out_ << "</div></section>\n";
  }

  [[nodiscard]] const std::string& path_of(const std::string& file) const {
    const auto found = page_.paths.find(file);
    return found != page_.paths.end() ? found->second : file;
  }

  const Page& page_;
  std::map<std::string, std::set<unsigned>> used_;
  std::string html_;
  llvm::raw_string_ostream out_;
};

} // namespace

std::string html_of(const Page& page) { return Writer(page).write(); }

} // namespace cube::detail
