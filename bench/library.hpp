#pragma once

// Peers are loaded at run time, so that the benchmark runs without them.

#include <cube/ir/error.hpp>

#include <dlfcn.h>

#include <iostream>

namespace bench {

/// A shared library, which stays loaded.
class Library {
public:
  /// If it is absent, says that `peer` is left out.
  Library(const std::string& file, const char* peer) : handle_(dlopen(file.c_str(), RTLD_NOW)) {
    if (handle_ == nullptr)
      std::cerr << "\ncube-bench: " << file << " does not load, so the peer " << peer
                << " is left out\n";
  }

  explicit operator bool() const { return handle_ != nullptr; }

  template <class Function>
  [[nodiscard]] Function* find(const std::string& name) const {
    void* address = dlsym(handle_, name.c_str());
    if (address == nullptr) throw cube::Error("a peer's library lacks " + name);
    return reinterpret_cast<Function*>(address); // NOLINT(*-reinterpret-cast)
  }

  /// For a function that gives 0 if all is well.
  template <class Function, class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    if (const auto status = find<Function>(name)(arguments...); status != 0)
      throw cube::Error(std::string(name) + " failed with " + std::to_string(status));
  }

private:
  void* handle_;
};

} // namespace bench
