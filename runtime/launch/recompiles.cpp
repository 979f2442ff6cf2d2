#include "runtime/launch/recompiles.hpp"
#include "ir/errors.hpp"
#include "runtime/inspect/log.hpp"
#include "runtime/launch/arguments.hpp"
#include "runtime/launch/kernel_name.hpp"

#include <map>
#include <set>

namespace cube::detail {
namespace {

constexpr std::size_t too_many = 32;

struct History {
  /// The hashes of each argument's part of the key.
  std::vector<std::set<std::size_t>> values;
  bool has_warned = false;
};

} // namespace

void note_compile(const Call& call, u32 variant) {
  struct Histories {
    std::mutex mutex;
    std::map<u64, History> all;
  };
  static Histories& histories = *new Histories;
  // The library's kernels have as many forms as its users have types and shapes.
  const llvm::StringRef root = llvm::StringRef(__FILE__).rsplit("runtime/").first;
  const llvm::StringRef file = call.where.file_name();
  if (file.starts_with((root + "stdlib/").str()) || file.contains("/cube/stdlib/")) return;
  const Arguments& arguments = arguments_of(call.binder);
  const std::scoped_lock lock(histories.mutex);
  History& history = histories.all[call.kernel];
  const auto warn = [&](const std::string& cause) {
    history.has_warned = true;
    log_line("warning: " +
             ir::located(kernel_name(call.tag), call.where.file_name(), call.where.line(),
                         llvm::formatv("it keeps being compiled, since {0} has had {1} comptime "
                                       "values; pass what changes as a Var",
                                       cause, too_many)
                             .str()));
  };
  if (variant + 1 >= too_many && !history.has_warned) warn("a parameter");
  history.values.resize(arguments.ends.size());
  for (std::size_t i = 0, start = 0; i < arguments.ends.size() && !history.has_warned; ++i) {
    const auto [end, parameters, type] = arguments.ends[i];
    const std::string_view part = std::string_view(arguments.key).substr(start, end - start);
    start = end;
    history.values[i].insert(std::hash<std::string_view>()(part));
    if (history.values[i].size() >= too_many)
      warn(llvm::formatv("its parameter {0}, {1},", i + 1, type_name(*type)));
  }
}

} // namespace cube::detail
