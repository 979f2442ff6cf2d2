#pragma once

#include "codegen/listing.hpp"
#include "passes/target_info.hpp"

namespace cube::ir {

/// A SPIR-V kernel may be given the address of so many bytes, which a load reads if its guard
/// fails.
inline constexpr size_t spirv_spare_bytes = 32;

/// What a device loads.
struct Binary {
  /// PTX text, a SPIR-V module or an object file.
  std::string bytes;
  std::string entry;
  /// Memory that each host thread must bring for the kernel's arrays and spills.
  size_t scratch_bytes = 0;
  size_t shared_bytes = 0;
  /// If there are any, an argument after the user's is the address of the kernel's `Report`.
  std::vector<std::string> assertions;
  /// If there are any, the next two are a `PrintLog` and the number of the first of these.
  std::vector<std::string> formats;
  /// The arguments that are tensor maps.
  std::vector<int32_t> tensor_maps;
  bool has_lines = false;

  /// The rest is for Vulkan. The arguments that are used lie in a block, one after the other.
  struct Argument {
    unsigned slot;
    unsigned bytes;
  };
  std::vector<Argument> arguments;
  /// Whether the push constants are only the address of that block.
  bool arguments_in_memory = false;
  /// Whether the cube must run as whole planes of the target's width.
  bool uses_planes = false;
};

/// One readable form of a kernel on its way through the compiler.
struct Stage {
  enum class Kind : uint8_t { traced, pass, optimized, llvm, code };
  Kind kind;
  StringRef name;
  StringRef extension;
  /// Printing is slow, so it is left to those who want it.
  llvm::function_ref<std::string()> text;
  llvm::function_ref<Listing()> listing;
  /// The time of a pass alone, without the checks that an observer brings.
  std::optional<double> seconds = {};
};

using Observer = llvm::function_ref<void(const Stage&)>;

/// Runs the passes on `kernel` and then the target's back end. Needs no device. `observe` may be
/// null. An interpreter runs `kernel` itself, and gets an empty binary.
Binary compile(KernelOp kernel, const TargetInfo& target, Observer observe);

/// An identifier for the kernel, made of the letters and digits of its title.
std::string entry_name(KernelOp kernel);

} // namespace cube::ir
