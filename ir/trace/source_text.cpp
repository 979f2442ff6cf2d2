#include "ir/trace/source_text.hpp"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/MemoryBuffer.h>

#include <filesystem>

#include <dlfcn.h>
#include <link.h>

namespace cube::ir {
namespace {

using llvm::StringRef;

struct Token {
  StringRef text;
  u32 line;
  /// Tells apart the branches of `#if`s.
  u32 branch;
};

bool is_word_part(char c) { return llvm::isAlnum(c) || c == '_' || !llvm::isASCII(c); }

/// Splits C++ into words and single characters, and drops comments and directives.
class Lexer {
public:
  explicit Lexer(StringRef text) : rest_(text) {}

  /// Nothing if the braces depend on an `#if`.
  std::vector<Token> tokens() {
    std::vector<Token> all;
    int braces = 0;
    while (!rest_.empty()) {
      const u32 line = line_;
      const StringRef text = take();
      if (text == "#") {
        if (!read_directive(braces)) return {};
      } else if (!text.empty() && text != "\n") {
        braces += (text == "{" ? 1 : 0) - (text == "}" ? 1 : 0);
        all.push_back({text, line, open_.empty() ? 0 : open_.back().branch});
      }
    }
    return all;
  }

private:
  struct Conditional {
    u32 branch;
    int braces;
  };

  StringRef advance(size_t count) {
    const StringRef taken = rest_.take_front(count);
    line_ += static_cast<u32>(taken.count('\n'));
    rest_ = rest_.substr(count);
    return taken;
  }

  [[nodiscard]] size_t end_of(StringRef closing, size_t from) const {
    const size_t at = rest_.find(closing, from);
    return at == StringRef::npos ? rest_.size() : at + closing.size();
  }

  /// Where `closing` or the end of the line is, past what a backslash escapes.
  [[nodiscard]] size_t find_unescaped(char closing) const {
    size_t at = 1;
    while (at < rest_.size() && rest_[at] != closing && rest_[at] != '\n')
      at += rest_[at] != '\\' ? 1 : (rest_.substr(at + 1).starts_with("\r\n") ? 3 : 2);
    return at;
  }

  /// A token or a line's end; empty for a blank or a comment.
  StringRef take() {
    const char first = rest_[0];
    if (rest_.starts_with("//")) return advance(find_unescaped('\n')).take_front(0);
    if (rest_.starts_with("/*")) return advance(end_of("*/", 2)).take_front(0);
    if (first == '\\') return advance(end_of("\n", 1)).take_front(0);
    if (first == '"' || first == '\'') {
      const size_t end = find_unescaped(first);
      return advance(rest_.substr(end).starts_with(first) ? end + 1 : end);
    }
    if (!is_word_part(first)) return advance(1).trim(" \t\r\f\v");
    const StringRef word = rest_.take_while(
        [&](char c) { return is_word_part(c) || (c == '\'' && llvm::isDigit(first)); });
    if (!word.ends_with("R") || !rest_.substr(word.size()).starts_with("\""))
      return advance(word.size());
    const StringRef mark =
        rest_.substr(word.size() + 1).take_until([](char c) { return c == '('; });
    return advance(end_of((")" + mark + "\"").str(), word.size()));
  }

  bool read_directive(int braces) {
    StringRef name;
    for (StringRef text; !rest_.empty() && text != "\n";) {
      text = take();
      if (name.empty()) name = text;
    }
    if (name.starts_with("el") || name == "endif") {
      if (open_.empty() || open_.back().braces != braces) return false;
      open_.pop_back();
    }
    if (name.starts_with("el") || name.starts_with("if")) open_.push_back({++branches_, braces});
    return name != "line";
  }

  StringRef rest_;
  u32 line_ = 1;
  u32 branches_ = 0;
  std::vector<Conditional> open_;
};

/// Follows the statements of one construct. It skips what it does not know.
class Parser {
public:
  Parser(llvm::ArrayRef<Token> tokens, size_t head, std::vector<StrayJump>& found)
      : tokens_(tokens), head_(head), at_(head + 1), found_(found) {}

  static bool is_branch(StringRef word) {
    return llvm::is_contained({"cube_if", "cube_switch", "cube_case", "cube_default", "cube_role"},
                              word);
  }
  static bool is_loop(StringRef word) { return word == "cube_for" || word == "cube_while"; }

  void run() {
    body_ = tokens_[head_].text;
    if (body_ != "cube_default" && peek() != "(") return;
    if (body_ != "cube_default") skip_group();
    last_line_ = tokens_[at_ - 1].line;
    statement({});
    if (body_ != "cube_if" || !take_else()) return;
    body_ = "cube_else";
    statement({});
  }

  /// Notes a statement after the block of a `cube_function`, which returns before it.
  void run_function() {
    const Token& head = tokens_[head_];
    // After a plain `if` or a label, what follows may be reached another way.
    if (head_ == 0 || !llvm::is_contained({"{", "}", ";"}, tokens_[head_ - 1].text) ||
        peek() != "(")
      return;
    skip_group();
    const u32 last_line = tokens_[at_ - 1].line;
    if (peek() != "{") return;
    skip_group();
    take(";");
    if (!peek().empty() && peek() != "}" && tokens_[at_].branch == head.branch)
      found_.push_back({"cube_function", head.line, last_line, "", tokens_[at_].line, ""});
  }

private:
  /// What lies between the construct and a statement in it.
  struct Between {
    bool plain_loop = false;
    bool traced_loop = false;
    bool traced_branch = false;
    u32 depth = 0;
  };

  [[nodiscard]] StringRef peek(size_t ahead = 0) const {
    return at_ + ahead < tokens_.size() ? tokens_[at_ + ahead].text : "";
  }
  bool take(StringRef text) {
    if (peek() != text) return false;
    ++at_;
    return true;
  }
  bool take_else() { return take("else") || take("cube_else"); }

  /// Skips a token, and all up to its partner if it is a bracket.
  void skip_group() {
    for (int open = 0; at_ < tokens_.size();) {
      const StringRef text = tokens_[at_++].text;
      open += (StringRef("([{").contains(text) ? 1 : 0) - (StringRef(")]}").contains(text) ? 1 : 0);
      if (open <= 0) return;
    }
  }

  void skip_expression() {
    // A macro that stands for the head of a loop has a block and no semicolon.
    skip_group();
    if (peek() == "(") skip_group();
    if (peek() == "{") return skip_group();
    while (!peek().empty() && peek() != "}" && !take(";")) skip_group();
  }

  void note_jump(const Between& between) {
    const Token& head = tokens_[head_];
    const Token& jump = tokens_[at_];
    const bool strays = jump.text == "continue"
                            ? is_branch(head.text) && !between.plain_loop && !between.traced_branch
                            : is_loop(head.text) && between.plain_loop;
    if (strays && !between.traced_loop && jump.branch == head.branch) {
      found_.push_back(
          {head.text.str(), head.line, last_line_, jump.text.str(), jump.line, body_.str()});
    }
  }

  void statement(Between between) { // NOLINT(misc-no-recursion): the depth is limited
    constexpr u32 deepest = 300;
    if (++between.depth > deepest) at_ = tokens_.size();
    const StringRef word = peek();
    if (word.empty() || word == "}" || take(";")) return;
    if (take("{")) {
      while (!peek().empty() && !take("}")) statement(between);
      return;
    }
    if (llvm::is_contained({"continue", "cube_continue", "cube_break"}, word)) note_jump(between);
    between.plain_loop |= word == "for" || word == "while" || word == "do";
    between.traced_loop |= is_loop(word);
    between.traced_branch |= is_branch(word);
    if (!skip_head()) return skip_expression();
    statement(between);
    if ((word == "if" || word == "cube_if") && take_else()) statement(between);
    if (word == "do") skip_expression();
  }

  /// Skips what comes before a nested statement, if something does.
  bool skip_head() {
    const StringRef word = peek();
    if (word == "[" && peek(1) == "[") {
      skip_group();
    } else if (word == "case" || word == "default") {
      while (!peek().empty() && (!take(":") || take(":"))) skip_group();
    } else if (llvm::is_contained({"do", "try", "cube_default"}, word)) {
      ++at_;
    } else if (is_branch(word) || is_loop(word) ||
               llvm::is_contained({"if", "for", "while", "switch", "catch"}, word)) {
      ++at_;
      take("constexpr");
      skip_group();
    } else {
      return false;
    }
    return true;
  }

  llvm::ArrayRef<Token> tokens_;
  size_t head_;
  size_t at_;
  u32 last_line_ = 0;
  StringRef body_;
  std::vector<StrayJump>& found_;
};

/// The program or the shared library that holds `address`.
std::filesystem::path binary_with(const void* address) {
  Dl_info info;
  void* entry = nullptr;
  if (dladdr1(address, &info, &entry, RTLD_DL_LINKMAP) == 0) return {};
  const StringRef name = static_cast<const link_map*>(entry)->l_name;
  std::error_code ignored;
  return std::filesystem::canonical(name.empty() ? "/proc/self/exe" : name.str(), ignored);
}

} // namespace

std::vector<StrayJump> find_stray_jumps(std::string_view text) {
  std::vector<StrayJump> found;
  const auto is_there = [&](StringRef word) { return StringRef(text).contains(word); };
  if (llvm::none_of(std::array{"continue", "cube_break", "cube_function", "cube_noinline_function"},
                    is_there))
    return found;
  const std::vector<Token> tokens = Lexer(text).tokens();
  for (const auto [at, token] : llvm::enumerate(tokens)) {
    if (Parser::is_branch(token.text) || Parser::is_loop(token.text))
      Parser(tokens, at, found).run();
    if (token.text == "cube_function" || token.text == "cube_noinline_function")
      Parser(tokens, at, found).run_function();
  }
  return found;
}

std::optional<std::vector<StrayJump>> find_stray_jumps(cube::detail::Where where) {
  namespace fs = std::filesystem;
  const fs::path binary = binary_with(where.file_name());
  std::error_code error;
  const fs::file_time_type linked = fs::last_write_time(binary, error);
  if (error) return std::nullopt;
  // A relative name starts where the compiler ran.
  for (const fs::path& folder :
       {fs::path(), binary.parent_path(), binary.parent_path().parent_path()}) {
    const fs::path file = folder / where.file_name();
    if (!fs::is_regular_file(file, error)) continue;
    if (fs::last_write_time(file, error) > linked) break;
    const auto text = llvm::MemoryBuffer::getFile(file.native(), /*IsText=*/false,
                                                  /*RequiresNullTerminator=*/false,
                                                  /*IsVolatile=*/true);
    if (text) return find_stray_jumps(std::string_view((*text)->getBuffer()));
  }
  return std::nullopt;
}

} // namespace cube::ir
