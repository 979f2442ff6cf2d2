// Compares a compiled back end with the check device on random kernels.

#include "program.hpp"

#include <CLI/CLI.hpp>

#include <fstream>
#include <iostream>
#include <random>

namespace {

using namespace cube;
using fuzz::Program;

/// Random bits, among small integers and floats near 1, so that values often meet.
std::vector<u64> make_input(u64 seed) {
  std::mt19937_64 random(~seed);
  std::vector<u64> words(fuzz::input_words);
  for (u64& word : words) {
    const u64 bits = random();
    word = std::array{bits, bits & 0x0303030303030303,
                      (bits & 0x81FFFFFF81FFFFFF) | 0x3E0000003E000000}
               .at(random() % 3);
  }
  return words;
}

/// Launches the program, and gives its output.
Buffer<u64> start(const Device& device, const Program& program, bool is_indirect) {
  const std::size_t own_words = program.units() * fuzz::words_per_unit;
  Buffer<u64> out = device.zeros<u64>(own_words + fuzz::total_words);
  const auto over = [&](const auto& grid) {
    launch<fuzz::kernel>(device, grid, out.slice(0, own_words),
                         device.upload(make_input(program.seed)), out.slice(own_words, out.size()),
                         program);
  };
  is_indirect ? over(IndirectGrid(device.upload({program.grid.count.x}), program.grid.dim))
              : over(program.grid);
  return out;
}

std::vector<u64> run(const Device& device, const Program& program) {
  return start(device, program, program.is_indirect).read();
}

Device check_like(const Features& features) {
  return Device::open("check:" + std::to_string(features.plane_dim));
}

/// What is wrong with the program's run on `device`; empty if nothing is.
std::string problem_with(const Device& device, const Program& program) try {
  Program sound = program;
  sound.planted = false;
  const auto wanted = run(check_like(device.features()), sound);
  const auto got = run(device, program);
  const auto word = static_cast<std::size_t>(
      std::mismatch(got.begin(), got.end(), wanted.begin()).first - got.begin());
  if (word == got.size()) return "";
  return "word " + std::to_string(word % fuzz::words_per_unit) + " of unit " +
         std::to_string(word / fuzz::words_per_unit) + " is " + std::to_string(got[word]) +
         ", not " + std::to_string(wanted[word]);
} catch (const Error& error) {
  return error.what();
}

/// For a machine that is not here. With a folder, it leaves there what runner.cpp takes.
void only_compile(const Target& target, Program program, const std::string& folder) {
  const auto kernels = inspect(target, [&](const Device& device) {
    program.features = device.features();
    start(device, program, /*is_indirect=*/false);
  });
  if (folder.empty()) return;
  const std::string stem = folder + '/' + std::to_string(program.seed);
  std::ofstream(stem + ".s") << kernels.at(0).code();
  std::ofstream file(stem + ".case");
  file << program.grid.count.x << ' ' << program.units() * fuzz::words_per_unit << '\n';
  for (const auto& words : {make_input(program.seed), run(check_like(program.features), program)}) {
    file << words.size() << '\n';
    for (const u64 word : words) file << word << '\n';
  }
}

void report(const Device& device, const Program& program) {
  const Program small = fuzz::shrink(
      program, [&](const Program& candidate) { return !problem_with(device, candidate).empty(); });
  std::cout << "seed " << program.seed << " fails, and shrinks from "
            << fuzz::count_statements(program.body) << " to " << fuzz::count_statements(small.body)
            << " statements: " << problem_with(device, small) << '\n'
            << inspect<fuzz::kernel>(device, small.grid, describe<u64>(1), describe<u64>(1),
                                     describe<u64>(1), small)
                   .optimized_ir()
            << std::flush;
}

} // namespace

int main(int argc, char** argv) try {
  CLI::App app("Compares a device with the check device on random kernels, and shrinks the first "
               "that differs.");
  std::string device_name = "cpu";
  std::string target_name;
  std::string folder;
  u64 first = 0;
  u64 count = 100;
  u64 rarity = 6;
  std::vector<u64> seeds;
  bool planted = false;
  bool is_optional = false;
  bool shrinks = true;
  app.add_option("--device", device_name, "The device to test")->capture_default_str();
  app.add_option("--target", target_name, "Only compile, and for this target");
  app.add_option("--save", folder, "Write that target's code and the right results there")
      ->check(CLI::ExistingDirectory)
      ->needs("--target");
  app.add_option("--seed", first,
                 "The first kernel's seed; its two low bits add kinds of statements")
      ->capture_default_str();
  app.add_option("--count", count, "The number of kernels")->capture_default_str();
  app.add_option("--also", seeds, "Other seeds, to run first and with the basic statements alone");
  app.add_option("--rarity", rarity, "One statement in so many is a function; more is quicker")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  app.add_flag("--plant", planted, "Give the device a wrong signed >>, to see it caught");
  app.add_flag("!--no-shrink", shrinks, "Only name the seeds that differ");
  app.add_flag("--optional", is_optional, "Exit with 77 if the device is absent");
  CLI11_PARSE(app, argc, argv);

  const std::vector<std::string> present = Device::available();
  if (is_optional && std::count(present.begin(), present.end(), device_name) == 0) return 77;
  const Device device = Device::open(device_name);
  count += seeds.size();
  u64 failures = 0;
  for (u64 number = 0; number < count; ++number) {
    Program program =
        fuzz::generate(number < seeds.size() ? seeds[number] : first + number - seeds.size());
    if (number >= seeds.size() && program.seed % 2 == 0) program = with_mixed_widths(program);
    if (number >= seeds.size() && program.seed % 4 >= 2) program = with_functions(program, rarity);
    program.features = device.features();
    program.planted = planted;
    if (!target_name.empty()) {
      std::cout << "seed " << program.seed << '\n' << std::flush;
      only_compile(Target{target_name}, program, folder);
      continue;
    }
    const std::string problem = problem_with(device, program);
    if (problem.empty()) continue;
    std::cout << "seed " << program.seed << " differs: " << problem << '\n' << std::flush;
    if (failures++ == 0 && shrinks) report(device, program);
    if (planted) return 1;
  }
  if (!target_name.empty()) return 0;
  std::cout << count - failures << " of " << count << " kernels agree on " << device.name() << " ("
            << device.target().name << ")\n";
  return failures == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "cube-fuzz: " << error.what() << '\n';
  return 2;
}
