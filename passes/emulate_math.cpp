#include "passes/library/library.hpp"
#include "passes/passes.hpp"

#include <numbers>

namespace cube::ir {
namespace {

/// The name of an operation of `math`, or of a builtin.
StringRef function_of(Operation* op) {
  if (auto function = dyn_cast<BuiltinOp>(op)) return stringifyBuiltin(function.getFunction());
  return isa<math::MathDialect>(op->getDialect()) ? op->getName().stripDialect() : "";
}

bool has_fast_form(Operation* op) {
  return isa<math::ExpOp, math::Exp2Op, math::LogOp, math::Log2Op, math::SinOp, math::CosOp,
             math::TanOp, math::RsqrtOp>(op);
}

} // namespace

LogicalResult emulate_math(KernelOp kernel, const TargetInfo& target) {
  using namespace library;
  // clang-format off
  static const llvm::StringMap<Unary*> unary{
      {"exp", exp}, {"exp2", exp2}, {"expm1", expm1}, {"log", log}, {"log2", log2},
      {"log10", log10}, {"log1p", log1p}, {"sinh", sinh}, {"cosh", cosh}, {"tanh", tanh},
      {"asinh", asinh}, {"acosh", acosh}, {"atanh", atanh}, {"sin", sin}, {"cos", cos},
      {"tan", tan}, {"asin", asin}, {"acos", acos}, {"atan", atan}, {"rsqrt", rsqrt},
      {"cbrt", cbrt}, {"erf", erf}, {"erfc", erfc}, {"tgamma", tgamma}, {"lgamma", lgamma}};
  // clang-format on
  static const llvm::StringMap<Binary*> binary{{"powf", pow}, {"atan2", atan2}, {"hypot", hypot}};

  // For the others a CPU's library is as fast. Without `fma`, it is for these too.
  constexpr auto inlined =
      std::to_array<StringRef>({"exp", "exp2", "expm1", "log1p", "sinh", "cosh", "tanh", "asinh",
                                "acosh", "atanh", "erf", "erfc", "hypot"});
  const bool is_host = target.backend == TargetInfo::Backend::host;
  if (is_host && !target.has_fma) return mlir::success();

  bool refused = false;
  rewrite_operations(kernel, [&](Operation* op, ArrayRef<Expr> x) -> Value {
    const StringRef name = function_of(op);
    if (!unary.contains(name) && !binary.contains(name)) return {};
    if (is_host && (lane_bits(x[0].type()) == 64 || !llvm::is_contained(inlined, name))) return {};
    if (lane_bits(x[0].type()) == 64) {
      mlir::emitError(op->getLoc())
          << (name == "powf" ? "pow" : name) << " of f64 needs the feature f64_math, which "
          << target.name << " lacks; compute it in f32";
      refused = true;
      return {};
    }
    if (!is_host && soft::may_guess(op) && has_fast_form(op)) return {};
    if (target.has_scalb && (name == "exp" || name == "exp2")) {
      const Power power = name == "exp" ? exp_parts(x[0]) : exp2_parts(x[0]);
      return builtin(Builtin::scalb, {power.fraction + 1, power.exponent.to(x[0].type(), true)});
    }
    // Near the least normal number, a product inside it is subnormal.
    if (name == "erf" && !target.features.subnormals && !target.features.fused_fma)
      return select(abs(x[0]) < 0x1p-100, x[0] * (2 * std::numbers::inv_sqrtpi), erf(x[0]));
    return x.size() == 1 ? unary.lookup(name)(x[0]) : binary.lookup(name)(x[0], x[1]);
  });
  return mlir::failure(refused);
}

} // namespace cube::ir
