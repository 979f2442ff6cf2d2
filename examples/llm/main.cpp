// Runs a Llama model. sequence.cpp has the layers; the other files load, tokenize and measure.

#include "measure.hpp"
#include "tokenizer.hpp"

#include <CLI/CLI.hpp>

#include <iomanip>
#include <iostream>

#include <unistd.h>

namespace {

using namespace cube;
using namespace llm;

void show_progress(std::size_t done, std::size_t all) {
  if (isatty(STDERR_FILENO) != 0) {
    std::clog << "\rLoading layer " << done << " of " << all << (done == all ? "\n" : "");
  } else {
    std::clog << (done == 0 ? "Loading " : done == all ? ".\n" : ".");
  }
}

void chat(Sequence& sequence, const Tokenizer& tokenizer, const Tokens& prompt, std::size_t most) {
  Stopwatch watch;
  u32 token = sequence.start(prompt);
  const double first = watch.lap();
  std::size_t steps = 0;
  for (; !tokenizer.is_special(token); token = sequence.next()) {
    std::cout << tokenizer.decode(token) << std::flush;
    if (steps + 1 == most) break;
    if (sequence.is_full()) std::cout << '\n';
    // The first step compiles its kernels.
    if (++steps == 2) watch.lap();
  }
  const double rest = watch.lap();
  std::cout << '\n' << std::flush;
  std::clog << std::fixed << std::setprecision(2) << prompt.size() << " tokens of prompt in "
            << first << " s";
  if (steps > 1)
    std::clog << ", then " << static_cast<double>(steps - 1) / rest << " tokens a second";
  std::clog << '\n';
}

/// It refuses a sign, which would wrap.
CLI::Range count_from(i64 least) { return {least, i64{1} << 28U}; }

} // namespace

int main(int argc, char** argv) try {
  CLI::App app("Answers a prompt with a model of the Llama architecture.");
  app.option_defaults()->always_capture_default();
  std::filesystem::path path;
  std::string prompt;
  std::string system;
  std::string device_name;
  std::string scheme_name;
  std::size_t most = 512;
  std::size_t depth = 0;
  std::filesystem::path prompt_path;
  std::filesystem::path logits_path;
  Options options{.sampling = {.temperature = 0.7F, .top_k = 40, .top_p = 0.95F}};
  std::map<std::string, std::optional<QuantScheme>> schemes;
  for (const auto& [name, scheme] : QuantScheme::presets()) schemes.emplace(name, scheme);

  app.add_option("MODEL", path, "A GGUF file, or a Hugging Face folder")->required();
  CLI::Option* given = app.add_option("PROMPT", prompt);
  app.add_option("--file", prompt_path, "Has the prompt")
      ->check(CLI::ExistingFile)
      ->excludes(given);
  CLI::Option* is_raw =
      app.add_flag("--raw")->description("Continues the prompt, without the chat format");
  app.add_option("--system", system, "A system message")->excludes(is_raw);
  app.add_option("--device", device_name,
                 "cpu, cuda or vulkan; else CUBE_DEVICE, else the fastest");
  app.add_option("--quantize", scheme_name, "For dense weights")->check(CLI::IsMember(schemes));
  app.add_flag("--int8", options.rounds_activations,
               "Rounds activations to 8 bits, as llama.cpp does");
  app.add_option("--context", options.context, "The most tokens in all; by default up to 8192")
      ->check(count_from(1));
  app.add_option("--tokens", most, "The most in the answer")->check(count_from(1));
  app.add_option("--temperature", options.sampling.temperature, "0 takes the likeliest token");
  app.add_option("--top-k", options.sampling.top_k)->check(count_from(0));
  app.add_option("--top-p", options.sampling.top_p);
  app.add_option("--seed", options.seed);
  CLI::App* checks = app.add_option_group("In place of an answer")->require_option(0, 1);
  checks->add_option("--logits", logits_path, "Prints the tokens, and writes their logits here");
  const CLI::Option* scores =
      checks->add_flag("--perplexity")->description("Prints that of the prompt");
  const CLI::Option* times =
      checks->add_flag("--speed")->description("Prints tokens a second, on random tokens");
  app.add_option("--depth", depth, "For --speed, the tokens before decoding")->check(count_from(0));
  CLI11_PARSE(app, argc, argv);

  const ModelFile file(path);
  const std::size_t longest = Config(file).context;
  if (options.context > longest)
    throw Error("this model takes a --context of up to " + std::to_string(longest));
  if (options.context == 0) options.context = std::min<std::size_t>(longest, 8192);
  std::optional<Tokenizer> tokenizer;
  Tokens tokens;
  if (!*times) {
    if (!prompt_path.empty()) prompt = read_file(prompt_path);
    if (prompt.starts_with("\uFEFF")) prompt.erase(0, 3);
    if (prompt.empty()) throw Error("give a PROMPT, or a --file that has one");
    tokenizer.emplace(Vocabulary(file, is_directory(path) ? path : path.parent_path()));
    tokens =
        *is_raw || *scores ? tokenizer->encode(prompt) : tokenizer->encode_chat(system, prompt);
  }

  const Ranks ranks(device_name);
  std::cerr << "On " + ranks.device().name() + " (" + ranks.device().model() + ")\n";
  const bool is_first = ranks.all().rank() == 0;
  if (!is_first) {
    std::cout.setstate(std::ios::failbit);
    std::clog.setstate(std::ios::failbit);
  }
  const Weights weights(ranks, file, schemes[scheme_name], show_progress);
  Sequence sequence(ranks, weights, options);
  if (!tokenizer) {
    print_speed(sequence, weights.vocabulary(), depth);
  } else if (*scores) {
    print_perplexity(sequence, tokens, tokenizer->first());
  } else if (!logits_path.empty()) {
    write_logits(sequence, tokens, is_first ? logits_path : "/dev/null");
  } else {
    chat(sequence, *tokenizer, tokens, most);
  }
} catch (const std::exception& error) {
  std::cerr << "cube-llm: " << error.what() << '\n';
  return 1;
}
