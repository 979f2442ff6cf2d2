#pragma once

// The options of `matmul`, and its arguments without their types. Its kernels are compiled into the
// library, and call back for what only the caller's code knows.

#include <cube/stdlib/reduce.hpp>
#include <cube/stdlib/scheduler.hpp>
#include <cube/stdlib/weight_tensor.hpp>

#include <numeric>
#include <variant>

namespace cube {

enum class MatmulKernel : u32 {
  /// Sums in a fixed order with `fma`, so it gives the same bits on every device.
  plain,
  /// `mma` on tiles in shared memory.
  tiled,
  /// `copy_async` and `mma_async`.
  hopper,
  /// For transposed weights and up to 32 rows: `mma` on weights that go straight to registers.
  few_rows,
  /// For transposed weights: `mma_async` on weights that go straight to registers.
  hopper_weights,
  /// `few_rows` for a scheme of 4 bits, which `copy_async` brings.
  hopper_few_rows,
  /// For a CPU's registers and caches, with the sums of `plain`.
  blocked,
  /// The same for a few rows, with weights that go straight to registers.
  streamed,
  /// For transposed weights and up to 32 rows, which go to shared memory as they are stored.
  staged,
};

/// A kernel of `matmul`, and its sizes. `matmul_configs` gives those that suit a call.
struct MatmulConfig {
  /// It decides what the other members mean.
  MatmulKernel kernel = MatmulKernel::plain;
  /// One cube's part of the output.
  u32 rows = 64;
  /// The columns of that part.
  u32 columns = 64;
  /// The units that compute it, in thirty-twos.
  u32 planes = 8;
  /// The steps of K in shared memory for the Hopper kernels, `staged` and `tiled`, which has at
  /// least 2; and the cubes on a multiprocessor for `few_rows`.
  u32 stages = 1;
  /// The steps of weights that are on their way to registers. For `hopper_few_rows`, those that a
  /// plane takes from each stage.
  u32 lookahead = 1;
  /// The cubes of a cluster for `hopper`, and the planes that share K for few rows.
  u32 split = 1;
  /// The cubes that share K, for `hopper`, `hopper_weights`, `staged` and `tiled`.
  u32 parts = 1;

  bool operator==(const MatmulConfig&) const = default;
};

/// Such as `{staged, rows 2, columns 32, planes 8, stages 2, lookahead 1, split 4, parts 1}`.
CUBE_API std::string to_string(const MatmulConfig& config);

/// How `matmul` chooses its kernel.
struct MatmulOptions {
  /// Lets the tensor cores take `f32` operands, which rounds them to 11 digits.
  bool tf32 = false;
  /// Chooses the configuration with `autotune`.
  bool tune = false;
  /// Or takes this one.
  std::optional<MatmulConfig> config = {};
};

namespace detail {

template <class Weights>
struct Transposed {
  Weights stored;
};

template <class Experts>
struct Grouped {
  Experts experts;
  GroupEnds ends;
};

struct AnyMatrix {
  Buffer<u8> bytes;
  DType type;
  Shape shape;
  Shape strides;
};

template <class T>
AnyMatrix any_matrix(const TensorBuffer<T>& tensor) {
  static_assert(!is_vector<T>, "matmul takes tensors of scalars, and chooses its own vectors");
  return {tensor.buffer().template as<u8>(), dtype_of<T>, tensor.shape(), tensor.strides()};
}

/// A view of weights, for any width.
class AnyView {
public:
  virtual ~AnyView() = default;
  virtual void bind(Binder& binder, u32 width) const = 0;
  [[nodiscard]] virtual View<const Vector<f32>, Coordinates> declare(u32 width) const = 0;
  /// The last two axes, at one position of the others, which are counted as one.
  [[nodiscard]] virtual std::shared_ptr<const AnyView> matrix(std::size_t number) const = 0;
  /// All its matrices, one below the other.
  [[nodiscard]] virtual std::shared_ptr<const AnyView> stacked() const = 0;
  /// What it reads.
  [[nodiscard]] virtual std::vector<Region> regions() const = 0;
};

template <class Source>
class BoundView final : public AnyView {
  using Stored = typename StoredIn<Source>::type;
  using Typed = View<const Vector<Stored>, Coordinates>;

public:
  explicit BoundView(ViewArgument<Source> argument) : argument_(std::move(argument)) {}

  void bind(Binder& binder, u32 width) const override {
    binder.bind<Typed>(argument_.vectorized(width));
  }
  [[nodiscard]] View<const Vector<f32>, Coordinates> declare(u32 width) const override {
    return cube::declare<Typed>(argument_.vectorized(width)).template converted<f32>();
  }
  [[nodiscard]] std::shared_ptr<const AnyView> matrix(std::size_t number) const override {
    const Shape one(argument_.shape().end() - 2, argument_.shape().end());
    return std::make_shared<BoundView>(as_matrix().sliced({number * one[0], 0}, one));
  }
  [[nodiscard]] std::shared_ptr<const AnyView> stacked() const override {
    return std::make_shared<BoundView>(as_matrix());
  }
  [[nodiscard]] std::vector<Region> regions() const override {
    const Source& source = source_of(argument_);
    if constexpr (std::is_same_v<Source, Buffer<Stored>>) {
      return {plan_of(argument_).region(source.template as<u8>(), sizeof(Stored))};
    } else {
      Binder binder;
      binder.bind<View<const Stored>>(source);
      return regions_of(binder);
    }
  }

private:
  [[nodiscard]] ViewArgument<Source> as_matrix() const {
    const Shape& all = argument_.shape();
    return argument_.reshaped(
        {std::accumulate(all.begin(), all.end() - 1, std::size_t{1}, std::multiplies()),
         all.back()});
  }

  ViewArgument<Source> argument_;
};

/// The right operand. With a `view`, `matrix` has only a shape.
struct AnyOperand {
  AnyMatrix matrix;
  std::shared_ptr<const AnyView> view = {};
  bool is_transposed = false;
  /// What the view reads, where a faster way to decode it may be known.
  std::optional<QuantizedTensor> tensor = {};
  std::optional<BlockSource> blocks = {};
  std::optional<AnyMatrix> dense = {};
  /// The type that a view of a buffer holds.
  std::optional<DType> stored = {};
  /// What the view reads, where `matmul` may have a way around the view.
  std::optional<WeightTensor> whole = {};
  /// With these, each of its matrices multiplies one group of the left operand's rows.
  std::optional<Buffer<u32>> ends = {};
};

/// For a left operand of `type`.
CUBE_API AnyOperand operand_of(const WeightTensor& weights, DType type);

template <class F, class T>
AnyOperand any_operand(const TensorBuffer<T>& tensor) {
  static_assert(std::is_same_v<F, T>, "the operands of matmul have one type; convert one of them");
  return {any_matrix(tensor)};
}

template <class F, class Source>
AnyOperand any_operand(const ViewArgument<Source>& view) {
  static_assert(std::is_same_v<F, f16> || std::is_same_v<F, bf16> || std::is_same_v<F, f32>,
                "quantized weights and views multiply f16, bf16 or f32");
  AnyOperand operand{{{}, dtype_of<F>, view.shape(), {}},
                     std::make_shared<BoundView<Source>>(view)};
  [[maybe_unused]] const Source* whole = whole_source_of(view);
  if constexpr (std::is_same_v<Source, BlockSource>) {
    if (whole != nullptr) operand.blocks = *whole;
  } else if constexpr (std::is_same_v<Source, QuantizedSource>) {
    if (whole != nullptr && view.shape() == whole->tensor.shape()) operand.tensor = whole->tensor;
  } else if constexpr (std::is_same_v<Source, WeightSource>) {
    if (whole != nullptr && view.shape() == whole->tensor.shape())
      return operand_of(whole->tensor, dtype_of<F>);
  } else if constexpr (!MakesSource<Source>) {
    operand.stored = dtype_of<typename StoredIn<Source>::type>;
  }
  return operand;
}

template <class F>
AnyOperand any_operand(const QuantizedTensor& tensor) {
  return any_operand<F>(tensor.view());
}

template <class F>
AnyOperand any_operand(const WeightTensor& tensor) {
  static_assert(std::is_same_v<F, f16> || std::is_same_v<F, bf16> || std::is_same_v<F, f32>,
                "a WeightTensor multiplies f16, bf16 or f32");
  return operand_of(tensor, dtype_of<F>);
}

template <class F, class Weights>
AnyOperand any_operand(const Transposed<Weights>& weights) {
  AnyOperand operand = any_operand<F>(weights.stored);
  Shape& shape = operand.matrix.shape;
  if (shape.size() >= 2) std::swap(shape.back(), shape[shape.size() - 2]);
  operand.is_transposed = true;
  return operand;
}

template <class F, class Experts>
AnyOperand any_operand(const Grouped<Experts>& grouped) {
  AnyOperand operand = any_operand<F>(grouped.experts);
  operand.ends = grouped.ends.rows;
  return operand;
}

/// Rows that become a left operand of `type` by `rms_norm`.
struct AnyNormed {
  AnyAxis rows;
  std::optional<AnyNumbers> weight;
  std::optional<AnyNumbers> bias;
  f32 epsilon;
  DType type;
};

template <class F>
struct Normed : AnyNormed {};

template <class T>
T element_of_left(const TensorBuffer<T>&);
template <class F>
F element_of_left(const Normed<F>&);
f32 element_of_left(const std::derived_from<QuantizedTensor> auto&);

/// The type that the right operand is read for, beside a left one of type `A`.
template <class A>
using LeftElement = decltype(element_of_left(std::declval<const A&>()));

template <class A>
concept LeftOperand = requires { typename LeftElement<A>; };

inline QuantizedTensor any_matrix(const QuantizedTensor& tensor) { return tensor; }
inline AnyNormed any_matrix(const AnyNormed& normed) { return normed; }

/// The right operand for a left one of type `A`.
template <class A, class B>
AnyOperand operand_beside(const B& b) {
  if constexpr (std::derived_from<A, QuantizedTensor> && requires { b.strides(); }) {
    return any_operand<f32>(view_of(b));
  } else {
    return any_operand<LeftElement<A>>(b);
  }
}

/// A sum, or an epilogue's result as a `SumOf` the output's type.
using AnySum = std::variant<Var<f32>, Var<f64>, Var<i32>>;
/// It gets one sum, or two if it `takes_two`.
using TracedEpilogue = std::function<AnySum(std::span<const AnySum>, const MatmulPosition&)>;

class AnyEpilogue {
public:
  virtual ~AnyEpilogue() = default;
  /// Whether it makes one column of the output from two neighbouring sums.
  [[nodiscard]] virtual bool takes_two() const = 0;
  virtual void bind(Binder& binder) const = 0;
  [[nodiscard]] virtual TracedEpilogue declare() const = 0;
};

template <class R, class... Ps, bool NoExcept>
std::disjunction<std::is_same<std::remove_cvref_t<Ps>, MatmulPosition>...>
    has_position(R (*)(Ps...) noexcept(NoExcept));

template <class Epilogue>
consteval auto check_epilogue() {
  static_assert(
      std::is_empty_v<Epilogue> && requires { +Epilogue{}; },
      "an epilogue is a lambda without captures or auto parameters; pass what it needs "
      "as further arguments");
  if constexpr (requires { +Epilogue{}; }) {
    static_assert(decltype(has_position(+Epilogue{}))::value,
                  "an epilogue takes a MatmulPosition after its one or two sums");
  }
}

template <class R, class Sum, class Second, class... Ps, bool NoExcept>
std::bool_constant<!std::is_same_v<std::remove_cvref_t<Second>, MatmulPosition>>
    has_second_sum(R (*)(Sum, Second, Ps...) noexcept(NoExcept));

template <class Epilogue>
inline constexpr bool takes_two_sums = decltype(has_second_sum(+Epilogue{}))::value;

template <class R, class Sum, class Where, class... Ps, bool NoExcept>
  requires std::same_as<std::remove_cvref_t<Where>, MatmulPosition>
Signature<std::remove_cvref_t<Ps>...> further_parameters(R (*)(Sum, Where,
                                                               Ps...) noexcept(NoExcept));
template <class R, class Sum, class Second, class Where, class... Ps, bool NoExcept>
  requires(!std::same_as<std::remove_cvref_t<Second>, MatmulPosition>)
Signature<std::remove_cvref_t<Ps>...> further_parameters(R (*)(Sum, Second, Where,
                                                               Ps...) noexcept(NoExcept));

/// An epilogue gets a sum as a `SumOf<T>`, unless it asks for an `f64`.
template <class T, class R, class Sum, class... Ps, bool NoExcept>
std::conditional_t<std::is_same_v<std::remove_cvref_t<Sum>, Var<f64>>, f64, SumOf<T>>
    sum_parameter(R (*)(Sum, Ps...) noexcept(NoExcept));

/// The parameters of a caller's function, for the kernel that it is fused into.
template <class... Ps, class Arguments>
auto declare_all(const Arguments& arguments) {
  using Declared = boost::hana::basic_tuple<Ps...>;
  return std::apply(
      [](const auto&... each) {
        return std::make_shared<const Declared>(Declared{cube::declare<Ps>(each)...});
      },
      arguments);
}

template <class Sum, class C, class Epilogue, class Parameters, class... Arguments>
class BoundEpilogue;

template <class Sum, class C, class Epilogue, class... Ps, class... Arguments>
class BoundEpilogue<Sum, C, Epilogue, Signature<Ps...>, Arguments...> final : public AnyEpilogue {
  static_assert(
      sizeof...(Ps) == sizeof...(Arguments),
      "give one argument for each parameter of the epilogue after the sum and the position");

public:
  explicit BoundEpilogue(const Arguments&... arguments) : arguments_(arguments...) {}

  [[nodiscard]] bool takes_two() const override { return takes_two_sums<Epilogue>; }

  void bind(Binder& binder) const override {
    binder.comptime_type<Epilogue>();
    std::apply([&](const Arguments&... arguments) { (binder.bind<Ps>(arguments), ...); },
               arguments_);
  }

  [[nodiscard]] TracedEpilogue declare() const override {
    const auto declared = declare_all<Ps...>(arguments_);
    return [declared](std::span<const AnySum> sums, const MatmulPosition& position) {
      return boost::hana::unpack(*declared, [&](const Ps&... parameters) {
        const auto sum = [&](std::size_t i) -> Var<Sum> {
          return std::visit([](const auto& any) { return cast<Sum>(any); }, sums[i]);
        };
        const auto result = [&] {
          const Var<Sum> first = sum(0);
          if constexpr (takes_two_sums<Epilogue>) {
            return Epilogue{}(first, sum(1), position, parameters...);
          } else {
            return Epilogue{}(first, position, parameters...);
          }
        }();
        // An integer saturates as the narrow type that it is stored in.
        using Exact = std::conditional_t<std::is_integral_v<C>, C, SumOf<C>>;
        return AnySum(std::in_place_type<Var<SumOf<C>>>, cast<SumOf<C>>(cast<Exact>(result)));
      });
    };
  }

private:
  std::tuple<const Arguments&...> arguments_;
};

CUBE_API void matmul(const Stream& stream, const AnyMatrix& a, const AnyOperand& b,
                     const AnyMatrix& c, const AnyEpilogue* epilogue, const MatmulOptions& options);
CUBE_API void matmul(const Stream& stream, const QuantizedTensor& a, const AnyOperand& b,
                     const AnyMatrix& c, const AnyEpilogue* epilogue, const MatmulOptions& options);
CUBE_API void matmul(const Stream& stream, const AnyNormed& a, const AnyOperand& b,
                     const AnyMatrix& c, const AnyEpilogue* epilogue, const MatmulOptions& options);
CUBE_API std::vector<MatmulConfig> matmul_configs(const Device& device, const AnyMatrix& a,
                                                  const AnyOperand& b, const AnyMatrix& c,
                                                  const MatmulOptions& options);
/// With its number of elements.
CUBE_API std::pair<Shape, std::size_t> output_shape(const Shape& a, const AnyOperand& b);

} // namespace detail
} // namespace cube
