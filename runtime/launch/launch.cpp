// Checks a bound call and finds its compiled kernel. This is the fast path of a launch.

#include "codegen/targets.hpp"
#include "ir/errors.hpp"
#include "ir/trace/trace.hpp"
#include "runtime/graph/recording.hpp"
#include "runtime/inspect/inspector.hpp"
#include "runtime/inspect/log.hpp"
#include "runtime/inspect/profile.hpp"
#include "runtime/launch/arguments.hpp"
#include "runtime/launch/indirect.hpp"
#include "runtime/launch/kernel_name.hpp"
#include "runtime/launch/recompiles.hpp"
#include "runtime/launch/specialize.hpp"

namespace cube::detail {
namespace {

/// What a kernel is specialized on, beside its arguments.
struct Facts {
  std::array<u32, 3> cube_dim;
  std::array<u32, 3> cluster;
  bool wide_index;
  bool unchecked;
  bool disjoint;
  bool split_grid;
  /// As wide as it is so that the key has no padding.
  u32 indirect;
};

[[noreturn]] void refuse(const Call& call, const std::string& message) {
  // A launch through a `Compiled` handle has only a line of ours.
  const std::string_view file = call.where.file_name();
  const bool is_ours = file.ends_with("cube/runtime/launch.hpp");
  throw Error(ir::located(kernel_name(call.tag), is_ours ? "" : file, call.where.line(), message));
}

template <class Tag>
double volume(const Box<Tag>& box) {
  return static_cast<double>(box.x) * box.y * box.z;
}

template <class Tag>
std::string sides_of(const Box<Tag>& box) {
  return std::to_string(box.x) + " x " + std::to_string(box.y) + " x " + std::to_string(box.z);
}

bool is_disjoint(const std::vector<Arguments::Span>& buffers) {
  for (const Arguments::Span& written : buffers) {
    if (!written.writable || written.memory.device == nullptr) continue;
    for (const Arguments::Span& other : buffers)
      if (&other != &written && other.memory.overlaps(written.memory)) return false;
  }
  return true;
}

void check_cluster(const Call& call, const ir::TargetInfo& target) {
  constexpr u32 largest = 8;
  if (!target.features.clusters)
    refuse(call, "a cluster needs the feature clusters, which " + target.name + " lacks");
  const auto& [count, dim, cluster] = call.grid;
  const auto suits = [&](u32 cubes, u32 all, std::size_t axis) {
    return cubes == 1 || (all % cubes == 0 && all <= target.max_cube_count.at(axis));
  };
  if (volume(cluster) < 1 || volume(cluster) > largest || !suits(cluster.x, count.x, 0) ||
      !suits(cluster.y, count.y, 1) || !suits(cluster.z, count.z, 2)) {
    refuse(call, "a cluster has 1 to 8 cubes and divides the count along each of its axes, which "
                 "on CUDA is under 2^31 for x and 2^16 for y and z; " +
                     sides_of(cluster) + " does not suit " + sides_of(count));
  }
}

bool is_gpu(const ir::TargetInfo& target) {
  return target.backend == ir::TargetInfo::Backend::ptx ||
         target.backend == ir::TargetInfo::Backend::spirv;
}

Facts facts_of(const Call& call, const ir::TargetInfo& target) {
  constexpr double most_units = 0x1p62;
  const Arguments& arguments = arguments_of(call.binder);
  const auto& [count, dim, cluster] = call.grid;
  if (!arguments.problem.empty()) refuse(call, arguments.problem);
  if (volume(dim) < 1 || volume(dim) > target.features.max_cube_dim) {
    refuse(call, "a cube has 1 to " + std::to_string(target.features.max_cube_dim) + " units on " +
                     target.name + ", not " + sides_of(dim) + "; use another CubeDim");
  }
  const double units = volume(count) * volume(dim);
  if (units > most_units) refuse(call, "a grid has at most 2^62 units; use a smaller CubeCount");
  if (cluster != ClusterDim()) check_cluster(call, target);
  if (!arguments.tensor_maps.empty() && !target.features.async_copies)
    refuse(call, "a TensorMap needs the feature async_copies, which " + target.name +
                     " lacks; use a Slice");
  const auto& most = target.max_cube_count;
  return {.cube_dim = {dim.x, dim.y, dim.z},
          .cluster = {cluster.x, cluster.y, cluster.z},
          .wide_index = arguments.wide_index || units >= static_cast<double>(wide_index_from),
          .unchecked = !call.checked,
          .disjoint = is_disjoint(arguments.buffers),
          .split_grid = count.x > most[0] || count.y > most[1] || count.z > most[2],
          .indirect = call.is_indirect ? 1U : 0U};
}

ir::Specialization specialization_of(const Call& call, const Facts& facts,
                                     const ir::TargetInfo& target) {
  Features features = target.features;
  // A cube of an indirect grid may start only once an earlier one has ended.
  features.cubes_progress &= !call.is_indirect;
  return {.title = kernel_name(call.tag),
          .parameters = arguments_of(call.binder).parameters,
          .cube_dim = facts.cube_dim,
          .cluster = facts.cluster,
          .features = features,
          .keep_guards = target.backend == ir::TargetInfo::Backend::interpreter,
          .loads_matrices = target.loads_matrices,
          .has_array_mma = target.has_array_mma,
          .cooperative_mmas = target.cooperative_mmas,
          .wide_index = facts.wide_index,
          .unchecked = facts.unchecked,
          .disjoint = facts.disjoint,
          .split_grid = facts.split_grid,
          .indirect = call.is_indirect && is_gpu(target)};
}

std::shared_ptr<const Program> program_for(Backend& device, const Call& call) {
  const Facts facts = facts_of(call, device.target);
  Arguments& arguments = arguments_of(call.binder);
  arguments.add_key(facts);
  arguments.add_key(call.kernel);
  const auto trace = [&] { call.trace(call.closure); };
  const std::size_t key_bytes = arguments.key.size();
  // The kernels that share a partial key are numbered, and tried in turn.
  for (u32 number = 0;; ++number) {
    arguments.key.resize(key_bytes);
    if (arguments.is_partial) arguments.add_key(number);
    bool is_new = false;
    std::shared_ptr<const Program> program = device.kernels.get(arguments.key, [&] {
      is_new = true;
      note_compile(call, number);
      return build_program(call, specialization_of(call, facts, device.target), device);
    });
    if (is_new) return program;
    if (arguments.is_partial && !ir::is_unchanged(*program->transcript, trace)) continue;
    if (!arguments.is_partial && program->transcript)
      ir::check_unchanged(*program->transcript, trace);
    if (log_level() == 2)
      log_line("found " + kernel_name(call.tag) + " for " + device.target.name + " in memory");
    return program;
  }
}

ir::TargetInfo info_of(const Target& target) {
  // Each Vulkan device is a target of its own.
  if (!target.name.starts_with("vulkan")) return ir::target_named(target.name);
  return queue_of(Device::open(target.name).stream()).device.target;
}

Inspection inspection_of(const Call& call, const ir::TargetInfo& target) {
  return build_inspection(call, specialization_of(call, facts_of(call, target), target), target);
}

} // namespace

void launch(const Stream& stream, const Call& call) {
  Queue& queue = queue_of(stream);
  Arguments& arguments = arguments_of(call.binder);
  for (const auto& [buffer, writable] : arguments.buffers) {
    if (buffer.device == &queue.device || buffer.bytes == 0) continue;
    if (buffer.device == nullptr)
      refuse(call, "a description has no memory to launch on; pass a Buffer");
    refuse(call, "a launch on " + queue.device.name + " was given a buffer of " +
                     buffer.device->name + "; read it and upload it to this device");
  }
  const std::shared_ptr<const Program> program = program_for(queue.device, call);
  Inspector::note(queue.device, program, [&] { return inspection_of(call, queue.device.target); });
  for (const auto& [slot, map] : arguments.tensor_maps)
    arguments.slots[slot] = std::bit_cast<u64>(&map);
  if (volume(call.grid.count) == 0) return;
  if (Recording* recording = Recording::active(queue))
    return recording->launch(program, call.grid, arguments);
  Ordering& ordering = queue.device.ordering;
  const std::shared_ptr<Report> report =
      program->assertions ? ordering.report_for(queue, program->assertions) : nullptr;
  if (report) arguments.slots.push_back(report->address());
  ordering.give(queue, {arguments.buffers, {&program, 1}, {&report, report ? 1U : 0U}}, [&] {
    profiled(queue, program->title, [&] { run_grid(queue, *program, call.grid, arguments.slots); });
  });
}

void launch_indirect(const Stream& stream, const Call& call, const Buffer<u32>& count) {
  if (count.size() < 1 || count.size() > 3) {
    refuse(call, "an indirect grid's count has 1 to 3 numbers, not " +
                     std::to_string(count.size()) + "; use slice(begin, end)");
  }
  const auto is_written = [&](const Arguments::Span& span) {
    return span.writable && span.memory.overlaps(memory_of(count));
  };
  // Cubes read the count as they start, when others may have changed it.
  Buffer<u32> steady = count;
  if (llvm::any_of(arguments_of(call.binder).buffers, is_written)) {
    steady = stream.empty<u32>(count.size());
    stream.copy(count, steady);
  }
  call.binder.bind<Slice<const u32>>(steady);
  const Grid grid = grid_for_indirect(stream.device().features(), call.grid.dim);
  launch(stream, {call.kernel, call.tag, grid, call.binder, call.checked, call.where, call.trace,
                  call.closure, /*is_indirect=*/true});
}

void compile(const Stream& stream, const Call& call) { program_for(queue_of(stream).device, call); }

Inspection inspect(const Target& target, const Call& call) {
  return inspection_of(call, info_of(target));
}

} // namespace cube::detail

namespace cube {

std::vector<Inspection> inspect(const Device& device, const std::function<void()>& work) {
  detail::Inspector inspector(queue_of(device.stream()).device);
  work();
  return std::move(inspector.kernels);
}

std::vector<Inspection> inspect(const Target& target,
                                const std::function<void(const Device&)>& work) {
  const Device device = detail::absent_device(detail::info_of(target));
  return inspect(device, [&] { work(device); });
}

} // namespace cube
