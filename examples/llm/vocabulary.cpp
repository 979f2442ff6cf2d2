#include "vocabulary.hpp"

#include <nlohmann/json.hpp>

#include <fstream>
#include <set>
#include <sstream>

namespace llm {
namespace {

using namespace cube;
using nlohmann::json;
using Kind = Vocabulary::Kind;
using Prefix = Vocabulary::Prefix;
using Texts = std::vector<std::string>;

constexpr const char* gpt2_words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr const char* llama3_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

[[noreturn]] void refuse(const std::string& part) {
  throw Error("this model's tokenizer has " + part + ", which is not supported");
}

std::pair<std::string, std::string> split_merge(const std::string& both) {
  const std::size_t space = both.find(' ', 1);
  if (space == std::string::npos) throw Error("the tokenizer's merge \"" + both + "\" is no pair");
  return {both.substr(0, space), both.substr(space + 1)};
}

template <class T>
const std::vector<T>& list(const ModelFile& file, const std::string& key, std::size_t size = 0) {
  const auto found = file.metadata().find("tokenizer.ggml." + key);
  const auto* all =
      found != file.metadata().end() ? std::get_if<std::vector<T>>(&found->second) : nullptr;
  if (all != nullptr && (size == 0 || all->size() == size)) return *all;
  throw Error("the file's tokenizer.ggml." + key + " is missing or damaged");
}

/// SentencePiece joins any two pieces that make a third, those of a higher score first.
void merge_by_scores(Vocabulary& to, const std::vector<f64>& scores) {
  constexpr std::size_t longest = 256;
  const std::set<std::string_view> known(to.pieces.begin(), to.pieces.end());
  std::multimap<f64, std::string_view> by_score;
  for (std::size_t i = 0; i < scores.size(); ++i)
    if (to.kinds[i] == Kind::plain && !std::isnan(scores[i]))
      by_score.emplace(-scores[i], to.pieces[i]);
  for (const auto& [score, piece] : by_score) {
    for (std::size_t cut = 1; cut < std::min(piece.size(), longest); ++cut)
      if (known.contains(piece.substr(0, cut)) && known.contains(piece.substr(cut)))
        to.merges.emplace_back(piece.substr(0, cut), piece.substr(cut));
  }
}

void read_gguf(Vocabulary& to, const ModelFile& file) {
  const auto flag = [&](const std::string& key, bool otherwise) {
    return file.metadata().contains(key) ? file.flag(key) : otherwise;
  };
  const std::string model = file.text("tokenizer.ggml.model");
  if (model != "gpt2" && model != "llama") refuse("the kind " + model);
  to.pieces = list<std::string>(file, "tokens");
  for (const i64 type : list<i64>(file, "token_type", to.pieces.size()))
    to.kinds.push_back(type == 2 || type == 3 ? Kind::special
                       : type == 4            ? Kind::added
                                              : Kind::plain);
  to.spells_bytes = model == "gpt2";
  if (to.spells_bytes) {
    const std::map<std::string, Texts> patterns{{"gpt-2", {gpt2_words}},
                                                {"smollm", {R"(\p{N})", gpt2_words}},
                                                {"llama-bpe", {llama3_words}}};
    const std::string words = file.text("tokenizer.ggml.pre");
    if (!patterns.contains(words)) refuse("the pre-tokenizer " + words);
    to.patterns = patterns.at(words);
    to.takes_whole_words = words == "llama-bpe";
    std::ranges::transform(list<std::string>(file, "merges"), std::back_inserter(to.merges),
                           split_merge);
  } else {
    merge_by_scores(to, list<f64>(file, "scores", to.pieces.size()));
    if (flag("tokenizer.ggml.add_space_prefix", true)) to.prefix = Prefix::forced;
  }
  if (flag("tokenizer.ggml.add_bos_token", !to.spells_bytes || to.takes_whole_words))
    to.first = static_cast<u32>(file.integer("tokenizer.ggml.bos_token_id"));
  if (file.metadata().contains("tokenizer.chat_template"))
    to.chat_template = file.text("tokenizer.chat_template");
}

/// A stage of a tokenizer is null, one step or a `Sequence` of them.
json steps_of(const json& all, const std::string& stage, const char* plural) {
  const json own = all.value(stage, json());
  return own.is_null() ? json::array() : own.value(plural, json::array({own}));
}

void read_steps(Vocabulary& to, const json& all) {
  for (const json& step : steps_of(all, "normalizer", "normalizers")) {
    if (step.value("prepend", "") == space_mark) {
      to.prefix = Prefix::forced;
    } else if (step.value("content", "") != space_mark) {
      refuse("the normalizer " + step.value("type", ""));
    }
  }
  for (const json& step : steps_of(all, "pre_tokenizer", "pretokenizers")) {
    const std::string type = step.at("type");
    if (type == "ByteLevel" && !step.value("add_prefix_space", false)) {
      to.spells_bytes = true;
      if (step.value("use_regex", true)) to.patterns.emplace_back(gpt2_words);
    } else if (type == "Digits") {
      to.patterns.emplace_back(step.at("individual_digits") ? R"(\p{N})" : R"(\p{N}+)");
    } else if (type == "Split" && step.at("behavior") == "Isolated" &&
               step.at("pattern").contains("Regex")) {
      to.patterns.push_back(step.at("pattern").at("Regex"));
    } else if (type == "Metaspace" && !step.value("split", true)) {
      const std::string scheme = step.value("prepend_scheme", "always");
      to.prefix = scheme == "first"   ? Prefix::first
                  : scheme == "never" ? Prefix::none
                                      : Prefix::all;
    } else {
      refuse("the pre-tokenizer " + step.dump());
    }
  }
  for (const json& step : steps_of(all, "post_processor", "processors")) {
    const json name = step.value("/single/0/SpecialToken/id"_json_pointer, json());
    if (!name.is_null())
      to.first = step.at("special_tokens").at(name.get<std::string>()).at("ids").at(0).get<u32>();
  }
}

void read_json(Vocabulary& to, const json& all) {
  const json& model = all.at("model");
  if (model.value("type", "BPE") != "BPE") refuse("the kind " + model.value("type", ""));
  const json added = all.value("added_tokens", json::array());
  to.pieces.resize(model.at("vocab").size() + added.size());
  to.kinds.resize(to.pieces.size());
  const auto add = [&](std::size_t number, const std::string& piece, Kind kind) {
    if (number >= to.pieces.size()) refuse("gaps between its tokens' numbers");
    to.pieces[number] = piece;
    to.kinds[number] = kind;
  };
  for (const auto& [piece, number] : model.at("vocab").items()) add(number, piece, Kind::plain);
  for (const json& token : added) {
    if (token.value("lstrip", false) || token.value("rstrip", false) ||
        token.value("single_word", false))
      refuse("added tokens that depend on the spaces beside them");
    add(token.at("id"), token.at("content"), token.at("special") ? Kind::special : Kind::added);
  }
  for (const json& merge : model.at("merges"))
    to.merges.push_back(merge.is_string() ? split_merge(merge)
                                          : merge.get<decltype(to.merges)::value_type>());
  to.takes_whole_words = model.value("ignore_merges", false);
  read_steps(to, all);
}

} // namespace

std::string read_file(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw Error("cannot open " + path.string());
  return (std::ostringstream() << file.rdbuf()).str();
}

Vocabulary::Vocabulary(const ModelFile& file, const std::filesystem::path& folder) {
  if (file.metadata().contains("general.architecture")) {
    read_gguf(*this, file);
    return;
  }
  std::filesystem::path path = folder / "tokenizer.json";
  try {
    read_json(*this, json::parse(read_file(path)));
    if (exists(path.replace_filename("chat_template.jinja"))) {
      chat_template = read_file(path);
    } else if (exists(path.replace_filename("tokenizer_config.json"))) {
      const json found = json::parse(read_file(path)).value("chat_template", json());
      if (!found.is_null()) chat_template = found.dump();
    }
  } catch (const json::exception& error) {
    throw Error(path.string() + " is damaged: " + error.what());
  }
}

} // namespace llm
