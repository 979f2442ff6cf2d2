#include "tokenizer.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <queue>

namespace llm {

using namespace cube;
using Kind = Vocabulary::Kind;

namespace {

/// GPT-2 spells a byte as itself in Latin-1 if that can be seen, and else as the next from U+0100
/// on.
const std::array<std::string, 256>& byte_spellings() {
  static const auto all = [] {
    std::array<std::string, 256> spellings;
    unsigned next = 256;
    for (unsigned byte = 0; byte < 256; ++byte) {
      const bool is_seen = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
      const unsigned code = is_seen ? byte : next++;
      if (code >= 128) spellings.at(byte) += static_cast<char>(0xC0 | code >> 6);
      spellings.at(byte) += static_cast<char>(code < 128 ? code : 0x80 | (code & 63));
    }
    return spellings;
  }();
  return all;
}

/// SentencePiece's name for a byte of a character that it lacks.
std::string byte_name(unsigned byte) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  return {'<', '0', 'x', digits[byte / 16], digits[byte % 16], '>'};
}

std::string_view take_character(std::string_view& text) {
  const auto ones = static_cast<std::size_t>(std::countl_one(static_cast<u8>(text[0])));
  const std::string_view character = text.substr(0, std::max<std::size_t>(ones, 1));
  text.remove_prefix(character.size());
  return character;
}

std::string replaced(std::string_view text, std::string_view old, std::string_view with) {
  std::string result;
  for (std::size_t at = text.find(old); at != std::string_view::npos; at = text.find(old)) {
    result.append(text.substr(0, at)).append(with);
    text.remove_prefix(at + old.size());
  }
  return result.append(text);
}

PCRE2_SPTR unsigned_bytes(const void* text) { return static_cast<PCRE2_SPTR>(text); }

u64 key_of(u32 left, u32 right) { return u64{left} << 32U | right; }

} // namespace

struct Tokenizer::Pattern {
  explicit Pattern(const std::string& text) {
    int error = 0;
    std::size_t place = 0;
    code.reset(pcre2_compile(unsigned_bytes(text.data()), text.size(), PCRE2_UTF | PCRE2_UCP,
                             &error, &place, nullptr));
    if (!code) throw Error("the tokenizer's pattern " + text + " is no regular expression");
  }

  /// Adds the matches, and what lies between them.
  void cut(std::string_view text, std::vector<std::string_view>& parts) const {
    const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    for (std::size_t done = 0; done < text.size();) {
      const int result =
          pcre2_match(code.get(), unsigned_bytes(text.data()), text.size(), done,
                      PCRE2_NOTEMPTY | (done != 0 ? PCRE2_NO_UTF_CHECK : 0), match.get(), nullptr);
      if (result <= PCRE2_ERROR_UTF8_ERR1 && result >= PCRE2_ERROR_UTF8_ERR21)
        throw Error("the text is not UTF-8");
      if (result < PCRE2_ERROR_NOMATCH) throw Error("the tokenizer's pattern fails on this text");
      const std::span<const std::size_t, 2> found(pcre2_get_ovector_pointer(match.get()), 2);
      for (const std::size_t edge : found) {
        const std::size_t end = result == PCRE2_ERROR_NOMATCH ? text.size() : edge;
        if (end > done) parts.push_back(text.substr(done, end - done));
        done = end;
      }
    }
  }

  std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> code{nullptr, pcre2_code_free};
};

Tokenizer::Tokenizer(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {
  const std::vector<std::string>& pieces = vocabulary_.pieces;
  for (u32 token = 0; token < pieces.size(); ++token) {
    numbers_.emplace(pieces[token], token);
    if (vocabulary_.kinds[token] != Kind::plain && !pieces[token].empty()) added_.push_back(token);
  }
  std::ranges::sort(added_, std::greater(), [&](u32 token) { return pieces[token].size(); });
  for (const auto& [left, right] : vocabulary_.merges) {
    if (!numbers_.contains(left) || !numbers_.contains(right) || !numbers_.contains(left + right))
      throw Error("the tokenizer has a merge of pieces that it lacks");
    merges_.emplace(key_of(numbers_[left], numbers_[right]),
                    Merge{merges_.size(), numbers_[left + right]});
  }
  // Any pattern finds text that is not UTF-8.
  if (vocabulary_.patterns.empty()) vocabulary_.patterns.emplace_back("(?s).+");
  for (const std::string& text : vocabulary_.patterns)
    patterns_.push_back(std::make_shared<Pattern>(text));
}

/// The symbols are a linked list, and a heap has each pair of neighbours that can be merged.
std::vector<u32> Tokenizer::merged(std::vector<u32> symbols) const {
  constexpr u32 gone = UINT32_MAX;
  const std::size_t size = symbols.size();
  std::vector<std::size_t> before(size + 1);
  std::vector<std::size_t> after(size);
  std::iota(before.begin(), before.end(), SIZE_MAX);
  std::iota(after.begin(), after.end(), 1);
  const auto merge_at = [&](std::size_t i) -> const Merge* {
    if (i >= size || after[i] == size) return nullptr;
    const auto found = merges_.find(key_of(symbols[i], symbols[after[i]]));
    return found != merges_.end() ? &found->second : nullptr;
  };
  using Entry = std::pair<std::size_t, std::size_t>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> waiting;
  const auto offer = [&](std::size_t i) {
    if (const Merge* merge = merge_at(i)) waiting.emplace(merge->rank, i);
  };
  for (std::size_t i = 0; i < size; ++i) offer(i);
  while (!waiting.empty()) {
    const auto [rank, i] = waiting.top();
    waiting.pop();
    const Merge* merge = merge_at(i);
    if (merge == nullptr || merge->rank != rank) continue;
    symbols[i] = merge->token;
    symbols[after[i]] = gone;
    after[i] = after[after[i]];
    before[after[i]] = i;
    offer(before[i]);
    offer(i);
  }
  std::erase(symbols, gone);
  return symbols;
}

void Tokenizer::add_word(std::string_view word, std::vector<u32>& tokens) const {
  std::string spelled = vocabulary_.spells_bytes ? "" : replaced(word, " ", space_mark);
  if (vocabulary_.spells_bytes)
    for (const char byte : word) spelled += byte_spellings().at(static_cast<u8>(byte));
  std::vector<u32> symbols;
  const auto add = [&](const std::string& piece) {
    const auto found = numbers_.find(piece);
    if (found != numbers_.end()) symbols.push_back(found->second);
    return found != numbers_.end();
  };
  if (!vocabulary_.takes_whole_words || !add(spelled)) {
    for (std::string_view rest = spelled; !rest.empty();) {
      const std::string character(take_character(rest));
      if (add(character)) continue;
      for (const char byte : character) add(byte_name(static_cast<u8>(byte)));
    }
  }
  std::ranges::copy(merged(symbols), std::back_inserter(tokens));
}

void Tokenizer::add_run(std::string text, bool is_first, std::vector<u32>& tokens) const {
  using enum Vocabulary::Prefix;
  if (text.empty()) return;
  const Vocabulary::Prefix prefix = vocabulary_.prefix;
  const bool has_space = text.starts_with(' ') || text.starts_with(space_mark);
  if (prefix == forced || (!has_space && (prefix == all || (prefix == first && is_first))))
    text.insert(0, " ");
  std::vector<std::string_view> words{text};
  for (const auto& pattern : patterns_)
    for (const std::string_view word : std::exchange(words, {})) pattern->cut(word, words);
  for (const std::string_view word : words) add_word(word, tokens);
}

void Tokenizer::add_text(std::string_view text, bool takes_special,
                         std::vector<u32>& tokens) const {
  const bool is_first = tokens.size() == (vocabulary_.first ? 1 : 0);
  std::size_t done = 0;
  for (std::size_t at = 0; at < text.size();) {
    const auto found = std::ranges::find_if(added_, [&](u32 token) {
      return text.substr(at).starts_with(vocabulary_.pieces[token]) &&
             (takes_special || !is_special(token));
    });
    if (found == added_.end()) {
      ++at;
      continue;
    }
    add_run(std::string(text.substr(done, at - done)), is_first && done == 0, tokens);
    tokens.push_back(*found);
    done = at += vocabulary_.pieces[*found].size();
  }
  add_run(std::string(text.substr(done)), is_first && done == 0, tokens);
}

std::vector<u32> Tokenizer::encode(std::string_view text) const {
  std::vector<u32> tokens;
  if (vocabulary_.first) tokens.push_back(*vocabulary_.first);
  add_text(text, true, tokens);
  return tokens;
}

std::vector<u32> Tokenizer::encode_chat(const std::string& system,
                                        const std::string& question) const {
  std::vector<u32> tokens = encode("");
  // Text is gathered up to the next special token, as merges cross the edges of a message.
  std::string text;
  const auto mark = [&](const std::string& name) {
    if (!numbers_.contains(name) || !is_special(numbers_.at(name))) return void(text += name);
    add_text(std::exchange(text, {}), false, tokens);
    tokens.push_back(numbers_.at(name));
  };
  const auto uses = [&](const char* name) {
    return vocabulary_.chat_template.find(name) != std::string::npos;
  };
  // The answer's turn has no message yet.
  const auto turn = [&](const std::string& role, const std::string* message) {
    const auto body = [&](const char* before, const char* end, const char* after) {
      text += before;
      if (message == nullptr) return;
      text += *message;
      mark(end);
      text += after;
    };
    if (uses("<|im_start|>")) {
      mark("<|im_start|>");
      text += role;
      body("\n", "<|im_end|>", "\n");
    } else if (uses("<|start_header_id|>")) {
      mark("<|start_header_id|>");
      text += role;
      mark("<|end_header_id|>");
      body("\n\n", "<|eot_id|>", "");
    } else if (uses("<|user|>")) {
      mark("<|" + role + "|>");
      body("\n", "</s>", "\n");
    } else {
      throw Error("this model's chat format is not known; write it in the prompt, with --raw");
    }
  };
  if (vocabulary_.chat_template.empty()) {
    text = system.empty() ? question : system + "\n\n" + question;
  } else if (uses("[INST]")) {
    mark("[INST]");
    text +=
        ' ' + (system.empty() ? "" : system + "\n\n") + question + (uses(" [/INST]") ? " " : "");
    mark("[/INST]");
  } else {
    if (!system.empty()) turn("system", &system);
    turn("user", &question);
    turn("assistant", nullptr);
  }
  add_text(text, false, tokens);
  return tokens;
}

std::string Tokenizer::decode(u32 token) const {
  if (token >= vocabulary_.pieces.size()) return "";
  const std::string& piece = vocabulary_.pieces[token];
  if (!vocabulary_.spells_bytes) {
    for (unsigned byte = 0; byte < 256; ++byte)
      if (piece == byte_name(byte)) return {static_cast<char>(byte)};
    return replaced(piece, space_mark, " ");
  }
  if (vocabulary_.kinds[token] != Kind::plain) return piece;
  std::string bytes;
  for (std::string_view rest = piece; !rest.empty();) {
    const auto& all = byte_spellings();
    bytes += static_cast<char>(std::ranges::find(all, take_character(rest)) - all.begin());
  }
  return bytes;
}

bool Tokenizer::is_special(u32 token) const {
  return token < vocabulary_.kinds.size() && vocabulary_.kinds[token] == Kind::special;
}

} // namespace llm
