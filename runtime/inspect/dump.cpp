#include "runtime/inspect/dump.hpp"
#include "runtime/process/settings.hpp"

#include <llvm/Support/Regex.h>
#include <llvm/Support/xxhash.h>

#include <fstream>
#include <set>

namespace cube::detail {
namespace {

/// What the code itself shows.
Figures resources_in(const ir::Listing& code, const ir::Binary& binary,
                     const ir::TargetInfo& target) {
  using Kind = ir::TargetInfo::Backend;
  if (target.backend == Kind::interpreter) return {};
  if (target.backend != Kind::host) {
    return {{"Registers and spills", target.backend == Kind::ptx ? "known once a GPU loads it"
                                                                 : "the driver does not say"}};
  }
  static const llvm::Regex vector_register("(%[xyz]mm|[ \t][vq])([0-9]+)");
  std::set<llvm::StringRef> registers;
  std::size_t spills = 0;
  for (const ir::Row& row : code) {
    spills += row.text.ends_with(" Spill") ? 1U : 0U;
    llvm::StringRef rest = row.text;
    for (llvm::SmallVector<llvm::StringRef, 3> found; vector_register.match(rest, &found);) {
      registers.insert(found[2]);
      rest = rest.drop_front(static_cast<std::size_t>(found[0].end() - rest.begin()));
    }
  }
  return {{"Vector registers", std::to_string(registers.size())},
          {"Spills", std::to_string(spills) + " stores"},
          {"Scratch memory", std::to_string(binary.scratch_bytes) + " bytes"}};
}

} // namespace

Dump::Dump() : root_(setting("CUBE_DUMP")) {}

ir::Binary Dump::compile(ir::KernelOp kernel, const ir::TargetInfo& target, ir::Observer observe) {
  if (!is_on()) return ir::compile(kernel, target, observe);
  // An entry's name is an identifier, so it is safe as a folder's.
  std::string name = ir::entry_name(kernel) + '-' + target.name;
  std::ranges::replace(name, ':', '_');
  page_.title = kernel.getTitle();
  page_.figures = {{"Target", target.name}, {"Cube", std::to_string(kernel.units()) + " units"}};
  kernel.walk([&](mlir::Operation* op) {
    if (const auto line = op->getLoc()->findInstanceOf<mlir::FileLineColLoc>())
      page_.paths.try_emplace(ir::plain_name(line.getFilename()), line.getFilename().str());
  });
  try {
    ir::Binary binary = ir::compile(kernel, target, [&](const ir::Stage& stage) {
      add(stage, name);
      if (observe) observe(stage);
      last_ = std::chrono::steady_clock::now();
    });
    page_.figures.emplace_back("Shared memory", std::to_string(binary.shared_bytes) + " bytes");
    resources_ = resources_in(page_.stages.back().rows, binary, target);
    return binary;
  } catch (const Error& error) {
    if (!page_.stages.empty()) finish({{"Error", error.what()}});
    throw;
  }
}

void Dump::add(const ir::Stage& stage, const std::string& name) {
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - last_;
  const std::string text = stage.text();
  if (folder_.empty()) {
    // The traced IR tells specializations apart, and names the same folder in every run.
    const auto hash = static_cast<uint32_t>(llvm::xxh3_64bits(text));
    folder_ = root_ / llvm::formatv("{0}-{1:x-8}", name, hash).str();
    std::error_code ignored;
    std::filesystem::create_directories(folder_, ignored);
  }
  write(llvm::formatv("{0,0+2}-{1}.{2}", page_.stages.size(), stage.name, stage.extension), text);
  page_.stages.push_back({stage.name.str(), stage.seconds.value_or(taken.count()), stage.listing(),
                          stage.kind == ir::Stage::Kind::code});
}

void Dump::finish(const Figures& resources) {
  if (!is_on()) return;
  llvm::append_range(page_.figures, resources.empty() ? resources_ : resources);
  write("index.html", html_of(page_));
}

void Dump::write(const std::string& file, const std::string& text) const {
  if (std::ofstream(folder_ / file) << text << std::flush) return;
  throw Error("cannot write " + (folder_ / file).string() +
              "; set CUBE_DUMP to a writable folder, or unset it");
}

} // namespace cube::detail
