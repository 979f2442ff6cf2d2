#pragma once

#include "support/test.hpp"

namespace test {

/// Calls `check(seed)` for `CUBE_TEST_CASES` seeds, or so many as are `usual`, from
/// `CUBE_TEST_SEED` on.
template <class Check>
void for_each_seed(u64 usual, Check check) {
  const auto setting = [](const char* name, u64 otherwise) {
    const char* text = std::getenv(name); // NOLINT(concurrency-mt-unsafe)
    return text != nullptr ? std::stoul(text) : otherwise;
  };
  const u64 first = setting("CUBE_TEST_SEED", 0);
  for (u64 seed = first; seed < first + setting("CUBE_TEST_CASES", usual); ++seed) {
    CAPTURE(seed);
    check(seed);
  }
}

} // namespace test
