#pragma once

// One kernel's way through the compiler, as a page that needs no other file.

#include "codegen/listing.hpp"
#include "runtime/devices/backend.hpp"

namespace cube::detail {

struct Page {
  struct Stage {
    std::string name;
    double seconds;
    ir::Listing rows;
    /// The final code has a pane of its own.
    bool is_code;
  };

  std::string title;
  Figures figures;
  std::vector<Stage> stages;
  /// The real names of the files that the rows name, by their plain ones.
  std::map<std::string, std::string> paths;
};

std::string html_of(const Page& page);

} // namespace cube::detail
