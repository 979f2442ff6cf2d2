#pragma once

#include <cube/runtime/device.hpp>
#include <cube/runtime/grid.hpp>
#include <cube/runtime/parameters.hpp>

#include <boost/hana/basic_tuple.hpp>
#include <boost/hana/unpack.hpp>

#include <functional>
#include <typeinfo>
#include <vector>

namespace cube {
namespace detail {
struct Inspected;
} // namespace detail

/// A grid whose cubes along x, y and z are the 1 to 3 numbers that `count` holds when the launch
/// runs.
struct IndirectGrid {
  explicit IndirectGrid(Buffer<u32> cubes, CubeDim units) : count(std::move(cubes)), dim(units) {}

  /// Holds the number of cubes when the launch runs.
  Buffer<u32> count;
  /// The units of a cube along each axis.
  CubeDim dim;
};

/// What the compiler makes of a kernel for one target.
class CUBE_API Inspection {
public:
  explicit Inspection(std::shared_ptr<const detail::Inspected> parts) : parts_(std::move(parts)) {}

  /// The kernel's name in C++.
  [[nodiscard]] std::string name() const;
  /// The kernel as it was traced.
  [[nodiscard]] std::string ir() const;
  /// The kernel after all passes.
  [[nodiscard]] std::string optimized_ir() const;
  /// PTX, SPIR-V assembly, or the host's assembly.
  [[nodiscard]] std::string code() const;
  /// Writes `PATH.ptx` or `PATH.spv`, and `PATH.json`, which says how to launch it without cube.
  void save(const std::string& path) const;

private:
  std::shared_ptr<const detail::Inspected> parts_;
};

namespace detail {

/// The first argument of a launch, with the line that it is written on.
template <class T>
struct Site {
  Site(const T& given, Where at = Where::current()) : where(at), value(given) {}
  Site(const Device& device, Where at = Where::current()) : where(at), value(of(device)) {}

  Where where;
  std::conditional_t<std::is_same_v<T, Stream>, const Stream&, T> value;

private:
  static decltype(auto) of(const Device& device) {
    if constexpr (std::is_same_v<T, Stream>) {
      return device.stream();
    } else {
      return device.target();
    }
  }
};

/// The same for a compiled kernel, whose first argument is the grid.
struct GridSite {
  GridSite(const Grid& given, Where at = Where::current()) : where(at), grid(given) {}

  Where where;
  const Grid& grid;
};

/// A kernel with its arguments, without their types.
struct Call {
  u64 kernel;
  const std::type_info& tag;
  const Grid& grid;
  Binder& binder;
  bool checked;
  Where where;
  void (*trace)(const void* closure);
  const void* closure;
  /// Whether the last buffer that is bound holds the grid's count.
  bool is_indirect = false;
};

/// Notes that all of one parameter is bound.
CUBE_API void end_parameter(Binder& binder, const std::type_info& pointer);
CUBE_API void launch(const Stream& stream, const Call& call);
CUBE_API void launch_indirect(const Stream& stream, const Call& call, const Buffer<u32>& count);
CUBE_API void compile(const Stream& stream, const Call& call);
CUBE_API Inspection inspect(const Target& target, const Call& call);

/// A type for each kernel. The kernel's name is read from the name of this.
template <auto Kernel>
struct KernelTag {};

template <class... Ps>
struct Signature {};

template <class R, class... Ps, bool NoExcept>
constexpr auto signature_of(R (* /*kernel*/)(Ps...) noexcept(NoExcept)) {
  static_assert(std::is_void_v<R>, "a kernel returns void; write its results to a Slice");
  return Signature<std::remove_cvref_t<Ps>...>{};
}

/// Binds `arguments` to the kernel's parameters, and passes the call to `act`.
template <auto Kernel, class Act, class... Ps, class... Arguments>
auto with_call(Act act, const Grid& grid, bool checked, Where where, Signature<Ps...> /*signature*/,
               const Arguments&... arguments) {
  static_assert(sizeof...(Ps) == sizeof...(Arguments),
                "give one argument after the grid for each parameter of the kernel");
  Binder binder;
  ((binder.bind<Ps>(arguments), end_parameter(binder, typeid(Ps*))), ...);
  const auto trace = [&] {
    // Braces declare the parameters from left to right, as they were bound.
    boost::hana::basic_tuple<Ps...> parameters{cube::declare<Ps>(arguments)...};
    boost::hana::unpack(parameters, +Kernel);
  };
  const auto run = [](const void* closure) { (*static_cast<decltype(trace)*>(closure))(); };
  return act(Call{id_of<KernelTag<Kernel>>(), typeid(KernelTag<Kernel>), grid, binder, checked,
                  where, run, &trace});
}

template <auto Kernel>
constexpr auto signature_of() {
  static_assert(
      requires { +Kernel; },
      "a lambda that is a kernel cannot capture, and names its parameters' types; pass "
      "each value as a Var or Comptime parameter");
  return signature_of(+Kernel);
}

template <auto Kernel, auto Act, class T, class... Arguments>
auto bind_and(const Site<T>& site, const Grid& grid, bool checked, const Arguments&... arguments) {
  return with_call<Kernel>([&](const Call& bound) { return Act(site.value, bound); }, grid, checked,
                           site.where, signature_of<Kernel>(), arguments...);
}

template <auto Kernel, class... Arguments>
void bind_indirect(const Site<Stream>& site, const IndirectGrid& grid, bool checked,
                   const Arguments&... arguments) {
  with_call<Kernel>([&](const Call& bound) { launch_indirect(site.value, bound, grid.count); },
                    Grid{CubeCount(), grid.dim}, checked, site.where, signature_of<Kernel>(),
                    arguments...);
}

} // namespace detail

/// Runs a kernel on a device or a stream, and returns without waiting for it. The first launch with
/// given comptime arguments traces and compiles the kernel. Accesses are guarded.
template <auto KernelWithoutCaptures, class... Arguments>
void launch(detail::Site<Stream> on, const Grid& grid, const Arguments&... arguments) {
  detail::bind_and<KernelWithoutCaptures, detail::launch>(on, grid, true, arguments...);
}

template <auto KernelWithoutCaptures, class... Arguments>
void launch(detail::Site<Stream> on, const IndirectGrid& grid, const Arguments&... arguments) {
  detail::bind_indirect<KernelWithoutCaptures>(on, grid, true, arguments...);
}

/// Only gives a message.
template <class Lambda, class... Arguments>
  requires requires { &Lambda::operator(); }
void launch(detail::Site<Stream> /*on*/, const Grid& /*grid*/, const Lambda& /*kernel*/,
            const Arguments&... /*arguments*/) {
  static_assert(detail::never<Lambda>,
                "a kernel is a template argument and cannot capture; write launch<kernel>(device, "
                "grid, values...), with a Var or Comptime parameter for each value");
}

/// `launch` without guards. An access out of bounds is undefined.
template <auto KernelWithoutCaptures, class... Arguments>
void launch_unchecked(detail::Site<Stream> on, const Grid& grid, const Arguments&... arguments) {
  detail::bind_and<KernelWithoutCaptures, detail::launch>(on, grid, false, arguments...);
}

template <auto KernelWithoutCaptures, class... Arguments>
void launch_unchecked(detail::Site<Stream> on, const IndirectGrid& grid,
                      const Arguments&... arguments) {
  detail::bind_indirect<KernelWithoutCaptures>(on, grid, false, arguments...);
}

/// What `launch` would compile for a target, or for a device's. The device need not be present,
/// and `describe<T>(size)` may stand for a buffer.
template <auto Kernel, class... Arguments>
Inspection inspect(const detail::Site<Target>& target, const Grid& grid,
                   const Arguments&... arguments) {
  return detail::bind_and<Kernel, detail::inspect>(target, grid, true, arguments...);
}

/// Shows what `launch_unchecked` compiles.
template <auto Kernel, class... Arguments>
Inspection inspect_unchecked(const detail::Site<Target>& target, const Grid& grid,
                             const Arguments&... arguments) {
  return detail::bind_and<Kernel, detail::inspect>(target, grid, false, arguments...);
}

/// Runs `work`, such as a call of the library, and gives each kernel that this thread launches on
/// the device meanwhile, once.
CUBE_API std::vector<Inspection> inspect(const Device& device, const std::function<void()>& work);

/// The same for a device that need not be present. `work` gets one that stands for it, whose
/// buffers take no memory and cannot be read, and on which nothing runs.
CUBE_API std::vector<Inspection> inspect(const Target& target,
                                         const std::function<void(const Device&)>& work);

/// A kernel that is ready to launch; see `compile`.
template <auto Kernel>
class Compiled {
public:
  /// Launches on the stream that it was compiled for.
  template <class... Arguments>
  void operator()(detail::GridSite over, const Arguments&... arguments) const {
    cube::launch<Kernel>({stream_, over.where}, over.grid, arguments...);
  }

private:
  template <auto Any, class... Arguments>
  friend Compiled<Any> compile(detail::Site<Stream> on, const Grid& grid,
                               const Arguments&... arguments);
  explicit Compiled(Stream stream) : stream_(std::move(stream)) {}

  Stream stream_;
};

/// Compiles now what `launch` would compile on first use. `describe<T>(size)` may stand for a
/// buffer. Arguments that need another specialization still work with the handle, and compile it.
template <auto Kernel, class... Arguments>
Compiled<Kernel> compile(detail::Site<Stream> on, const Grid& grid, const Arguments&... arguments) {
  detail::bind_and<Kernel, detail::compile>(on, grid, true, arguments...);
  return Compiled<Kernel>(on.value);
}

} // namespace cube
