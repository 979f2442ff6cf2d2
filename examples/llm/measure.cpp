#include "measure.hpp"

#include <nlohmann/json.hpp>

#include <cmath>
#include <fstream>
#include <iostream>
#include <random>

namespace llm {

using namespace cube;
using nlohmann::json;

void write_logits(Sequence& sequence, const Tokens& tokens, const std::filesystem::path& path) {
  std::vector<f32> all;
  std::size_t done = 0;
  do {
    const std::size_t count = done == 0 ? (tokens.size() + 1) / 2 : 1;
    const std::vector<f32> rows = sequence.logits(std::span(tokens).subspan(done, count), count);
    all.insert(all.end(), rows.begin(), rows.end());
    done += count;
  } while (done < tokens.size());
  std::ofstream file(path, std::ios::binary);
  const void* bytes = all.data();
  file.write(static_cast<const char*>(bytes), std::ssize(std::as_bytes(std::span(all))));
  if (!file.flush()) throw Error("cannot write " + path.string());
  std::cout << json{{"tokens", tokens}} << '\n';
}

void print_perplexity(Sequence& sequence, const Tokens& tokens, std::optional<u32> first) {
  constexpr std::size_t chunk = 512;
  constexpr std::size_t scored = chunk / 2 - 1;
  if (tokens.size() < chunk)
    throw Error("a perplexity needs 512 tokens, and the text has " + std::to_string(tokens.size()));
  f64 surprise = 0;
  std::size_t count = 0;
  for (std::span rest(tokens); rest.size() >= chunk; rest = rest.subspan(chunk)) {
    Tokens own(rest.begin(), rest.begin() + chunk);
    own[0] = first.value_or(own[0]);
    sequence.clear();
    const std::vector<f32> logits = sequence.logits(own, scored + 1);
    const std::size_t vocabulary = logits.size() / (scored + 1);
    for (std::size_t i = 0; i < scored; ++i, ++count) {
      const auto row = std::span(logits).subspan(i * vocabulary, vocabulary);
      const f32 most = std::ranges::max(row);
      f64 sum = 0;
      for (const f32 logit : row) sum += std::exp(logit - most);
      surprise += std::log(sum) + most - row[own[chunk - scored + i]];
    }
  }
  std::cout << json{{"perplexity", std::exp(surprise / static_cast<f64>(count))}, {"scored", count}}
            << '\n';
}

void print_speed(Sequence& sequence, std::size_t vocabulary, std::size_t depth) {
  constexpr std::size_t prompt = 512;
  constexpr std::size_t steps = 128;
  std::mt19937 random(1); // NOLINT(*-random-generator-seed,cert-msc*): each run has the same prompt
  Tokens tokens(std::max(prompt, depth));
  for (u32& token : tokens) token = static_cast<u32>(random() % vocabulary);
  const auto speed = [](std::size_t count, const auto& prepare, const auto& work) {
    std::array<double, 3> all{};
    for (double& each : all) {
      prepare();
      Stopwatch watch;
      work();
      each = static_cast<double>(count) / watch.lap();
    }
    std::ranges::sort(all);
    return all[1];
  };
  const auto start = [&](std::size_t count) {
    sequence.clear();
    sequence.start(std::span(tokens).first(count));
  };
  const double prefill = speed(prompt, [] {}, [&] { start(prompt); });
  const double decode = speed(
      steps, [&] { start(std::max<std::size_t>(depth, 1)); },
      [&] {
        for (std::size_t step = 0; step < steps; ++step) sequence.next();
      });
  std::cout << json{{"prefill", prefill}, {"decode", decode}} << '\n';
}

} // namespace llm
