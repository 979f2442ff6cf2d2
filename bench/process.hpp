#pragma once

// Other processes, and their files.

#include <filesystem>
#include <string>
#include <vector>

namespace bench {

struct Outcome {
  bool is_well = false;
  /// With its errors.
  std::string output;
};

/// Runs a program from the path, without a shell. `variables` are `NAME=value`.
Outcome run(const std::vector<std::string>& command,
            const std::vector<std::string>& variables = {});

void set_variable(const char* name, const std::string& value);

/// A folder that is removed with this.
class Scratch {
public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::string operator/(const std::string& name) const { return path_ / name; }

private:
  std::filesystem::path path_;
};

} // namespace bench
