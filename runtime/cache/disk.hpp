#pragma once

// Results that are kept between runs, in the folder of `CUBE_CACHE`. Whatever goes wrong with
// it only loses the entry.

#include <optional>
#include <string>

namespace cube::detail::disk {

bool is_on();

/// `kind` names a folder, with the version of its format. `key` is any bytes.
std::optional<std::string> load(std::string_view kind, std::string_view key);
void store(std::string_view kind, std::string_view key, std::string_view value);

} // namespace cube::detail::disk
