#pragma once

// The end of a matmul, for users' kernels: the epilogue, the conversion and the edges.

#include <cube/stdlib/matmul_parts.hpp>

namespace cube {
namespace detail {

struct Output;

/// Throws unless it can be an output.
CUBE_API AnyMatrix checked_output(AnyMatrix tensor);

/// The sums that an epilogue asks for.
template <class R, class Sum, class... Ps, bool NoExcept>
ElementOf<std::remove_cvref_t<Sum>> first_parameter(R (*)(Sum, Ps...) noexcept(NoExcept));

} // namespace detail

/// The argument for a `MatmulOutput`; see `matmul_output`.
struct MatmulOutputArgument {
  /// For a schedule of groups: a position's batch is a group, and other rows are left out.
  [[nodiscard]] MatmulOutputArgument by_groups(const TileSchedule& schedule) const {
    if (tensor.shape.size() != 2 || !ends_of(schedule))
      throw Error("by_groups takes an output of two axes, and a TileSchedule that has group ends");
    return {tensor, epilogue, ends_of(schedule)};
  }

  /// Internal.
  detail::AnyMatrix tensor;
  /// Internal.
  std::shared_ptr<const detail::AnyEpilogue> epilogue = {};
  /// Internal.
  std::optional<Buffer<u32>> ends = {};
};

/// A tensor of rows x columns, or of batches of those, with any strides.
template <class C>
MatmulOutputArgument matmul_output(const TensorBuffer<C>& tensor) {
  return {detail::checked_output(detail::any_matrix(tensor))};
}

/// The same with an epilogue and its arguments, as `matmul` takes them.
template <class C, class Epilogue, class... Arguments>
MatmulOutputArgument matmul_output(const TensorBuffer<C>& tensor, const Epilogue& /*epilogue*/,
                                   const Arguments&... arguments) {
  detail::check_epilogue<Epilogue>();
  static_assert(!detail::takes_two_sums<Epilogue>, "only matmul takes an epilogue of two sums");
  struct Kept {
    explicit Kept(const Arguments&... given)
        : copies(given...), bound(std::make_from_tuple<decltype(bound)>(copies)) {}

    std::tuple<Arguments...> copies;
    detail::BoundEpilogue<decltype(detail::first_parameter(+Epilogue{})), C, Epilogue,
                          decltype(detail::further_parameters(+Epilogue{})), Arguments...>
        bound;
  };
  const auto kept = std::make_shared<const Kept>(arguments...);
  return {detail::checked_output(detail::any_matrix(tensor)), {kept, &kept->bound}};
}

/// Where a kernel's sums go. Each passes the epilogue and is converted as by `cast`. What lies
/// outside the tensor is left out, and the epilogue does not see it.
class CUBE_API MatmulOutput {
  using Where = detail::Where;

public:
  explicit MatmulOutput(std::shared_ptr<const detail::Output> output)
      : output_(std::move(output)) {}

  /// The number of matrices.
  [[nodiscard]] Var<usize> batches() const;
  /// The number of rows.
  [[nodiscard]] Var<usize> rows() const;
  /// The number of columns.
  [[nodiscard]] Var<usize> columns() const;

  /// An accumulator whose first element goes to `first`.
  template <class Sum>
  void store(const Matrix<Sum>& sums, const MatmulPosition& first,
             Where where = Where::current()) const {
    store(fragment_of(sums), first, false, where);
  }
  /// The same, with its rows as the output's columns.
  template <class Sum>
  void store_transposed(const Matrix<Sum>& sums, const MatmulPosition& first,
                        Where where = Where::current()) const {
    store(fragment_of(sums), first, true, where);
  }

private:
  void store(const detail::Fragment& sums, const MatmulPosition& first, bool transposes,
             Where where) const;

  std::shared_ptr<const detail::Output> output_;
};

template <>
struct CUBE_API Parameter<MatmulOutput> {
  static void bind(Binder& binder, const MatmulOutputArgument& argument);
  static MatmulOutput declare(const MatmulOutputArgument& argument);
};

} // namespace cube
