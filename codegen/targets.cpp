#include "codegen/targets.hpp"

#include <cube/ir/error.hpp>

#include <llvm/ADT/StringExtras.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/Triple.h>

namespace cube::ir {
namespace {

struct Gpu {
  unsigned capability;
  /// The oldest PTX that has what we use, so that old drivers load it.
  unsigned ptx_version;
  unsigned shared_kilobytes;
  /// Of a usual chip. A device is asked for its own.
  unsigned processors;
};

// clang-format off
constexpr auto gpus = std::to_array<Gpu>({
    {75, 78, 64, 40}, {80, 78, 163, 108}, {86, 78, 99, 82}, {87, 78, 163, 16}, {89, 81, 99, 128},
    {90, 80, 227, 132}, {100, 86, 227, 148}, {103, 88, 227, 160}, {110, 90, 227, 20},
    {120, 87, 99, 170}, {121, 88, 99, 48}});
// clang-format on
/// More than any GPU has, so that their kernels run on the CPU and on the check device.
constexpr unsigned host_shared_bytes = 256 * 1024;
/// From this capability on, the suffix `a` adds the instructions of one chip alone.
constexpr unsigned first_with_suffix = 90;

struct X86Level {
  std::string_view name;
  unsigned vector_bytes;
};

constexpr auto x86_levels = std::to_array<X86Level>({{"x86-64", 16},
                                                     {"x86-64-v2", 16},
                                                     {"x86-64-v3", 32},
                                                     {"x86-64-v4", 64},
                                                     {"cooperlake", 64},
                                                     {"sapphirerapids", 64}});

TargetInfo gpu_target(const Gpu& gpu, const std::string& name) {
  TargetInfo target;
  target.backend = TargetInfo::Backend::ptx;
  target.name = target.processor = name;
  target.triple = "nvptx64-nvidia-cuda";
  target.attributes = "+ptx" + std::to_string(gpu.ptx_version);
  target.features.plane_dim = 32;
  target.max_cube_count = {INT32_MAX, UINT16_MAX, UINT16_MAX};
  target.features.max_shared_bytes = gpu.shared_kilobytes * 1024;
  target.features.compute_capability = gpu.capability;
  target.features.processors = gpu.processors;
  target.features.inline_ptx = target.loads_matrices = true;
  target.features.f16_arithmetic = target.f16_casts = true;
  target.features.bf16_arithmetic = target.bf16_casts = gpu.capability >= 80;
  target.microscaling_casts = gpu.capability >= 100 && name.ends_with('a');
  Features& features = target.features;
  features.fp8_casts = gpu.capability >= 89;
  features.mma_f16 = features.mma_i8 = features.mma_u8 = true;
  features.mma_bf16 = features.mma_tf32 = features.mma_f64 = features.async_loads =
      gpu.capability >= 80;
  features.async_copies = features.clusters = target.has_dependent_launch = gpu.capability >= 90;
  features.roles = name.ends_with('a');
  features.async_mma = name == "sm_90a";
  return target;
}

/// A plane is one register of f32 lanes. The CPU's own bf16 conversion flushes subnormals, so
/// bf16 is always emulated.
TargetInfo cpu_target(std::string_view name, unsigned vector_bytes, bool f16_casts) {
  TargetInfo target;
  target.name = target.processor = name;
  target.triple = llvm::sys::getProcessTriple();
  target.features.plane_dim = vector_bytes / 4;
  target.max_access_bytes = vector_bytes;
  target.f16_casts = f16_casts;
  target.has_byte_lanes = target.has_array_mma = vector_bytes > 16;
  target.has_scalb = vector_bytes == 64;
  target.has_amx = name == "sapphirerapids";
  target.has_vnni = target.has_bf16_dot = target.has_amx || name == "cooperlake";
  target.has_fma = vector_bytes > 16 || !llvm::Triple(target.triple).isX86();
  target.features.max_shared_bytes = host_shared_bytes;
  return target;
}

TargetInfo aarch64() {
  TargetInfo target = cpu_target("aarch64", 16, true);
  target.triple = "aarch64-unknown-linux-gnu";
  target.processor = "generic";
  target.has_fma = true;
  return target;
}

/// A desktop GPU.
TargetInfo usual_vulkan() {
  TargetInfo target = least_vulkan();
  target.name = "spirv";
  target.features.max_cube_dim = 1024;
  target.features.max_shared_bytes = 32 * 1024;
  target.features.f64_arithmetic = target.features.atomics_64 = target.f16_casts = true;
  target.vulkan.storage_8 = target.vulkan.storage_16 = true;
  return target;
}

TargetInfo nvidia_vulkan() {
  TargetInfo target = usual_vulkan();
  target.name = "spirv-nvidia";
  target.features.max_shared_bytes = 48 * 1024;
  target.features.fused_fma = target.vulkan.atomic_float_add = true;
  target.features.cubes_progress = true;
  target.offer(nvidia_mmas());
  return target;
}

/// Only `check` is given this. A Vulkan device is asked for its layouts.
TargetInfo rdna3() {
  TargetInfo target = usual_vulkan();
  target.name = "rdna3";
  target.features.max_shared_bytes = 64 * 1024;
  target.offer(rdna3_mmas());
  return target;
}

/// With this feature LLVM 22 can abort on a mask whose bits become an f16.
constexpr const char* no_f16_arithmetic = "-avx512fp16";

bool is_x86() { return llvm::Triple(llvm::sys::getProcessTriple()).isX86(); }

TargetInfo this_cpu() {
  const llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  unsigned vector_bytes = 16;
  if (features.lookup("avx2") && features.lookup("fma")) vector_bytes = 32;
  if (features.lookup("avx512bw") && features.lookup("avx512dq") && features.lookup("avx512vl")) {
    vector_bytes = 64;
  }
  TargetInfo target = cpu_target("host", vector_bytes, !is_x86() || features.lookup("f16c"));
  target.processor = llvm::sys::getHostCPUName();
  target.has_vnni = features.lookup(vector_bytes == 64 ? "avx512vnni" : "avxvnni");
  target.has_bf16_dot = vector_bytes == 64 && features.lookup("avx512bf16");
  target.has_amx = vector_bytes == 64 && features.lookup("amx-bf16") && features.lookup("amx-int8");
  // On Zen 3, a kernel that updates memory in place loses a quarter with a page.
  if (target.processor.starts_with("znver") && vector_bytes == 32) target.prefetch_distance = 512;
  std::vector<std::string> flags;
  for (const auto& [name, present] : features) flags.push_back((present ? "+" : "-") + name.str());
  llvm::sort(flags);
  if (is_x86()) flags.emplace_back(no_f16_arithmetic);
  target.attributes = llvm::join(flags, ",");
  return target;
}

} // namespace

TargetInfo target_named(std::string_view name) {
  if (name == "host") return this_cpu();
  std::string known = "host";
  for (const TargetInfo& target : {aarch64(), usual_vulkan(), least_vulkan(), nvidia_vulkan()}) {
    if (name == target.name) return target;
    known += ", " + target.name;
  }
  if (name.starts_with("check:sm_") || name == "check:rdna3")
    return target_for_check(name.substr(6));
  if (unsigned plane_dim = 0;
      name.starts_with("check:") && llvm::to_integer(name.substr(6), plane_dim))
    return target_for_check(plane_dim);
  for (const X86Level& level : x86_levels) {
    if (!is_x86()) break;
    if (name == level.name) {
      TargetInfo target = cpu_target(name, level.vector_bytes, level.vector_bytes > 16);
      target.attributes = no_f16_arithmetic;
      return target;
    }
    known += ", " + std::string(level.name);
  }
  for (const Gpu& gpu : gpus) {
    for (const char* suffix : {"", "a"}) {
      if (*suffix != '\0' && gpu.capability < first_with_suffix) continue;
      const std::string candidate = "sm_" + std::to_string(gpu.capability) + suffix;
      if (name == candidate) return gpu_target(gpu, candidate);
      known += ", " + candidate;
    }
  }
  throw Error("there is no target \"" + std::string(name) + "\"; the targets are " + known);
}

TargetInfo least_vulkan() {
  TargetInfo target;
  target.backend = TargetInfo::Backend::spirv;
  target.name = "spirv-minimal";
  target.max_lanes = 4;
  target.max_cube_count = {UINT16_MAX, UINT16_MAX, UINT16_MAX};
  target.features = {.plane_dim = 32,
                     .max_cube_dim = 128,
                     .max_shared_bytes = 16 * 1024,
                     .exact_division = false,
                     .cubes_progress = false,
                     .f64_arithmetic = false,
                     .f64_math = false,
                     .atomics_64 = false,
                     .fused_fma = false,
                     .subnormals = false};
  return target;
}

TargetInfo target_for_check(unsigned plane_dim) {
  if (!llvm::has_single_bit(plane_dim) || plane_dim > 64) {
    throw Error("there is no device \"check:" + std::to_string(plane_dim) +
                "\"; its plane width is a power of 2 up to 64");
  }
  TargetInfo target;
  target.backend = TargetInfo::Backend::interpreter;
  target.name = "check:" + std::to_string(plane_dim);
  Features& features = target.features;
  features.plane_dim = plane_dim;
  features.max_shared_bytes = host_shared_bytes;
  features.async_loads = true;
  // With a GPU's planes it has Hopper's features.
  target.loads_matrices = features.mma_f16 = features.mma_bf16 = features.mma_tf32 =
      features.mma_i8 = features.mma_u8 = features.mma_f64 = features.async_copies =
          features.async_mma = features.clusters = features.roles = plane_dim == 32;
  return target;
}

TargetInfo target_for_check(std::string_view gpu) {
  TargetInfo target = target_for_check(32);
  const TargetInfo like = gpu == "rdna3" ? rdna3() : target_named(gpu);
  target.name = "check:" + like.name;
  for (const auto feature :
       {&Features::mma_f16, &Features::mma_bf16, &Features::mma_tf32, &Features::mma_i8,
        &Features::mma_u8, &Features::mma_f64, &Features::async_loads, &Features::async_copies,
        &Features::async_mma, &Features::clusters, &Features::roles})
    target.features.*feature = like.features.*feature;
  target.features.max_shared_bytes = like.features.max_shared_bytes;
  target.loads_matrices = like.loads_matrices;
  target.cooperative_mmas = like.cooperative_mmas;
  return target;
}

TargetInfo target_for_gpu(unsigned capability) {
  for (const Gpu& gpu : llvm::reverse(gpus)) {
    if (gpu.capability > capability) continue;
    const bool exact = gpu.capability == capability && capability >= first_with_suffix;
    return gpu_target(gpu, "sm_" + std::to_string(gpu.capability) + (exact ? "a" : ""));
  }
  throw Error("this GPU is sm_" + std::to_string(capability) + ", and cube needs sm_75 or later");
}

} // namespace cube::ir
