#pragma once

// A byte-pair encoding as a model's files describe it.

#include <cube/cube.hpp>

namespace llm {

struct Vocabulary {
  /// From a GGUF file, or else from the `tokenizer.json` in `folder`.
  Vocabulary(const cube::ModelFile& file, const std::filesystem::path& folder);

  /// An added token is found in the text as a whole. A special one marks its structure.
  enum class Kind : cube::u8 { plain, added, special };
  /// Which runs of text get a space before them. `first` and `all` add none to one that is there.
  enum class Prefix : cube::u8 { none, first, all, forced };

  std::vector<std::string> pieces;
  std::vector<Kind> kinds;
  /// Earlier ones are made first.
  std::vector<std::pair<std::string, std::string>> merges;
  /// Each cuts the text before and after its matches, and no merge crosses a cut.
  std::vector<std::string> patterns;
  /// Pieces spell bytes as GPT-2's do, or else characters as SentencePiece's do.
  bool spells_bytes = false;
  /// Whether a word that is a piece needs no merges.
  bool takes_whole_words = false;
  Prefix prefix = Prefix::none;
  /// The token that starts a sequence.
  std::optional<cube::u32> first;
  std::string chat_template;
};

/// SentencePiece's spelling of a space.
inline constexpr std::string_view space_mark = "\u2581";

/// All bytes of a file. Throws if it cannot be read.
std::string read_file(const std::filesystem::path& path);

} // namespace llm
