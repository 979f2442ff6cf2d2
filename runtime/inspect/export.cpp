#include "runtime/inspect/export.hpp"
#include "runtime/launch/arguments.hpp"
#include "runtime/launch/kernel_name.hpp"

#include <llvm/Support/JSON.h>

#include <fstream>

namespace cube {
namespace detail {
namespace {

namespace json = llvm::json;

constexpr int format_version = 1;

json::Object number(const char* role, DType type, std::size_t bytes) {
  return json::Object{{"role", role}, {"type", std::string(name_of(type))}, {"bytes", bytes}};
}

json::Object describe_map(const MappedTensor& map) {
  const auto axes = [&](const auto& values, u32 count) {
    return json::Array(llvm::ArrayRef(values.data(), count));
  };
  json::Object slot{{"role", map.is_im2col() ? "im2col_map" : "tensor_map"},
                    {"bytes", 128},
                    {"element_bytes", map.element_bytes},
                    {"shape", axes(map.shape, map.rank)},
                    {"stride_bytes", axes(map.stride_bytes, map.rank - 1)},
                    {"box", axes(map.box, map.rank)},
                    {"swizzle_bytes", map.box[0] * map.element_bytes}};
  if (map.is_im2col()) {
    slot["lower_corner"] = axes(map.lower, 2);
    slot["upper_corner"] = axes(map.upper, 2);
    slot["steps"] = axes(map.steps, 2);
  }
  return slot;
}

/// One for each slot of the launch.
std::vector<json::Object> describe_slots(const Arguments& arguments, std::size_t index_bytes) {
  std::vector<json::Object> slots;
  auto span = arguments.buffers.begin();
  auto map = arguments.tensor_maps.begin();
  auto end = arguments.ends.begin();
  for (const auto [position, parameter] : llvm::enumerate(arguments.parameters)) {
    while (end->parameters <= position) ++end;
    const auto add = [&](json::Object slot) {
      slot["parameter"] = end - arguments.ends.begin();
      slots.push_back(std::move(slot));
    };
    const auto add_number = [&](const char* role, DType type) {
      json::Object slot = number(role, type, type == DType::usize ? index_bytes : size_of(type));
      slot["bits"] = arguments.slots[slots.size()];
      add(std::move(slot));
    };
    if (parameter.tensor_maps != 0) {
      add(describe_map((map++)->second));
      slots.back()["writable"] = (span++)->writable;
    } else if (parameter.is_buffer) {
      json::Object slot = number("address", parameter.type, sizeof(u64));
      slot["width"] = parameter.width;
      slot["alignment"] = parameter.alignment;
      slot["writable"] = (span++)->writable;
      add(std::move(slot));
      add_number("length", DType::usize);
    } else {
      add_number("scalar", parameter.type);
    }
  }
  return slots;
}

/// Those that SPIR-V reads, in the order of its block.
json::Array laid_out(std::vector<json::Object> slots, const ir::Binary& binary) {
  json::Array used;
  unsigned offset = 0;
  for (const auto [slot, bytes] : binary.arguments) {
    slots.at(slot)["bytes"] = bytes;
    slots.at(slot)["offset"] = std::exchange(offset, offset + bytes);
    used.emplace_back(std::move(slots.at(slot)));
  }
  return used;
}

void write(const std::string& path, const std::string& bytes) {
  if (!(std::ofstream(path, std::ios::binary) << bytes << std::flush))
    throw Error("cannot write " + path + "; give save a path in a folder that can be written");
}

} // namespace

void prepare_export(Inspected& inspected, const Call& call, ir::KernelOp kernel,
                    const ir::Binary& binary, const ir::TargetInfo& target) {
  const bool is_spirv = target.backend == ir::TargetInfo::Backend::spirv;
  if (!is_spirv && target.backend != ir::TargetInfo::Backend::ptx) {
    inspected.obstacle = "only PTX and SPIR-V can be saved, and " + target.name + " has neither";
  } else if (kernel.getSplitGrid()) {
    inspected.obstacle =
        "this grid runs in several launches; inspect one that " + target.name + " runs at once";
  } else if (!binary.formats.empty()) {
    inspected.obstacle = "a kernel that prints cannot be saved as SPIR-V";
  }
  if (!inspected.obstacle.empty()) return;

  const unsigned index_bits = kernel.getIndexBits();
  std::vector<json::Object> slots = describe_slots(arguments_of(call.binder), index_bits / 8);
  if (!binary.assertions.empty()) slots.push_back(number("report", DType::u64, sizeof(u64)));
  if (is_spirv) {
    slots.push_back(number("zero", DType::u32, sizeof(u32)));
    slots.push_back(number("spare", DType::u64, sizeof(u64)));
  }
  const auto as_text = [](const std::string& text) { return json::fixUTF8(text); };
  const Grid& grid = call.grid;
  json::Object description{
      {"format", "cube-kernel"},
      {"version", format_version},
      {"name", as_text(kernel_name(call.tag))},
      {"target", target.name},
      {"entry", binary.entry},
      {"cube_dim", {grid.dim.x, grid.dim.y, grid.dim.z}},
      {"block", kernel.units()},
      {"cluster", grid.cluster.x * grid.cluster.y * grid.cluster.z},
      {"plane_dim", target.features.plane_dim},
      {"shared_bytes", binary.shared_bytes},
      {"index_bits", index_bits},
      {"checked", call.checked},
      {"disjoint", kernel.getDisjoint()},
      {"assertions", json::Array(llvm::map_range(binary.assertions, as_text))}};
  if (is_spirv) {
    description["uses_planes"] = binary.uses_planes;
    description["arguments_in_memory"] = binary.arguments_in_memory;
    description["arguments"] = laid_out(std::move(slots), binary);
  } else {
    json::Array all;
    for (json::Object& slot : slots) all.emplace_back(std::move(slot));
    description["arguments"] = std::move(all);
  }
  inspected.bytes = binary.bytes;
  inspected.extension = is_spirv ? ".spv" : ".ptx";
  inspected.description = llvm::formatv("{0:2}\n", json::Value(std::move(description)));
}

} // namespace detail

std::string Inspection::name() const { return parts_->name; }
std::string Inspection::ir() const { return parts_->ir; }
std::string Inspection::optimized_ir() const { return parts_->optimized_ir; }
std::string Inspection::code() const { return parts_->code; }

void Inspection::save(const std::string& path) const {
  if (!parts_->obstacle.empty()) throw Error(parts_->obstacle);
  detail::write(path + parts_->extension, parts_->bytes);
  detail::write(path + ".json", parts_->description);
}

} // namespace cube
