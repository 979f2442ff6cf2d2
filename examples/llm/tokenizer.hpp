#pragma once

#include "vocabulary.hpp"

#include <unordered_map>

namespace llm {

class Tokenizer {
public:
  explicit Tokenizer(Vocabulary vocabulary);

  /// As the model's own tokenizer, which takes the name of a special token for that token.
  [[nodiscard]] std::vector<cube::u32> encode(std::string_view text) const;
  /// A question in the model's chat format, if it has one. The user's text stays text.
  [[nodiscard]] std::vector<cube::u32> encode_chat(const std::string& system,
                                                   const std::string& question) const;
  /// Its bytes, which may be a part of a character.
  [[nodiscard]] std::string decode(cube::u32 token) const;
  /// Whether it ends an answer.
  [[nodiscard]] bool is_special(cube::u32 token) const;
  [[nodiscard]] std::optional<cube::u32> first() const { return vocabulary_.first; }

private:
  struct Pattern;
  struct Merge {
    std::size_t rank;
    cube::u32 token;
  };

  void add_text(std::string_view text, bool takes_special, std::vector<cube::u32>& tokens) const;
  void add_run(std::string text, bool is_first, std::vector<cube::u32>& tokens) const;
  void add_word(std::string_view word, std::vector<cube::u32>& tokens) const;
  [[nodiscard]] std::vector<cube::u32> merged(std::vector<cube::u32> symbols) const;

  Vocabulary vocabulary_;
  std::unordered_map<std::string, cube::u32> numbers_;
  /// By the two tokens' numbers.
  std::unordered_map<cube::u64, Merge> merges_;
  /// The tokens that are not plain, longest first.
  std::vector<cube::u32> added_;
  std::vector<std::shared_ptr<const Pattern>> patterns_;
};

} // namespace llm
