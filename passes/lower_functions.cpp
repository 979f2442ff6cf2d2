// Each call of a `cube_function` was traced by itself. Calls whose bodies have the same operations
// can share one function, and the values that they take from outside become its parameters:
//
//   loop { r = a * 2 + 1 } is_function        function 0 (x, k) { return x * k + 1 }
//   loop { s = b * 3 + 1 } is_function   =>   r = call 0 (a, 2)
//                                             s = call 0 (b, 3)
//
// So captures, references and comptime arguments need no rules of their own. The innermost
// functions go first, which makes the bodies around them short and alike.

#include "passes/call_words.hpp"
#include "passes/passes.hpp"
#include "passes/regions.hpp"

#include <llvm/ADT/MapVector.h>

#include <map>

namespace cube::ir {
namespace {

/// A function is called if inlining it would add more operations than this to the kernel.
constexpr size_t most_inlined = 2000;
/// A call costs about as much as a body of this size.
constexpr size_t least_called = 50;
/// An `Array` of the caller is passed by value, if it has no more scalars than this.
constexpr uint64_t most_passed = 128;

bool is_function(Operation* op) {
  auto loop = dyn_cast<LoopOp>(op);
  return loop && loop.getIsFunction();
}

bool is_outside(Value value, LoopOp body) {
  return !body.getRegion().isAncestor(value.getParentRegion());
}

/// Makes the body use the values before the loop, and the code after it those in the body. That is
/// not valid IR until the body is inlined or called.
void dissolve(LoopOp body) {
  for (auto [argument, init] : llvm::zip(body.carried(), body.getInits()))
    argument.replaceAllUsesWith(init);
  body->replaceAllUsesWith(body.next().getValues());
  body.next().getValuesMutable().clear();
}

void inline_body(LoopOp body) {
  move_before(body, body.getBody());
  body.erase();
}

/// The type of the scalars as which `body` accesses an array of its caller; null if they are too
/// many or of several types.
Type passed_scalar(ArrayOp array, LoopOp body) {
  Type scalar;
  for (Operation* user : array->getUsers()) {
    if (!body->isAncestor(user)) continue;
    const auto access = Access::of(user);
    if (!access || (scalar && scalar != element_of(access->type))) return {};
    scalar = element_of(access->type);
  }
  const uint64_t bytes = bytes_of(scalar);
  return array.getBytes() % bytes == 0 && array.getBytes() / bytes <= most_passed ? scalar : Type();
}

/// Gives `body` an array of its own, which is copied in and out.
void pass_by_value(ArrayOp array, LoopOp body) {
  const Type scalar = passed_scalar(array, body);
  const unsigned bytes = bytes_of(scalar);
  Builder before(body);
  Builder start(&body.getBody()->front());
  Builder end(body.next());
  Builder after(body);
  after.setInsertionPointAfter(body);
  const Value own = start.clone(*array)->getResult(0);
  array.getResult().replaceUsesWithIf(
      own, [&](mlir::OpOperand& use) { return body->isAncestor(use.getOwner()); });
  const bool is_changed = is_written(own);
  for (uint64_t byte = 0; byte < array.getBytes(); byte += bytes) {
    const Value offset = before.integer(before.getI32Type(), byte);
    const auto copy = [&](Builder& reads, Value from, Builder& writes, Value to) {
      writes.make<StoreOp>(reads.make<LoadOp>(scalar, from, offset, Value(), bytes), to, offset,
                           Value(), bytes);
    };
    copy(before, array, start, own);
    if (is_changed) copy(end, own, after, array);
  }
}

/// One traced call.
struct Site {
  explicit Site(LoopOp loop) : body(loop) {
    shape.push_back(std::bit_cast<uintptr_t>(body.getLoc().getAsOpaquePointer()));
    for (Operation& op : body.getBody()->without_terminator()) scan(&op);
    for (ArrayOp array : arrays) can_be_called &= passed_scalar(array, body) != nullptr;
  }

  LoopOp body;
  /// Equal for calls that can share a function.
  std::vector<uintptr_t> shape;
  /// The uses of values from outside, and the values that the body's own block defines.
  SmallVector<mlir::OpOperand*> inputs;
  Values outputs;
  llvm::SetVector<ArrayOp> arrays;
  size_t operations = 0;
  bool can_be_called = true;

private:
  void add(auto uniqued) {
    shape.push_back(std::bit_cast<uintptr_t>(uniqued.getAsOpaquePointer()));
  }

  void define(Value value) {
    numbers_.try_emplace(value, numbers_.size());
    add(value.getType());
  }

  void scan(mlir::OpOperand& use) {
    if (const auto own = numbers_.find(use.get()); own != numbers_.end())
      return shape.push_back(own->second);
    add(use.get().getType());
    if (auto array = use.get().getDefiningOp<ArrayOp>()) {
      arrays.insert(array);
      add(array.getBytesAttr());
      shape.push_back(static_cast<uintptr_t>(llvm::find(arrays, array) - arrays.begin()));
    } else {
      inputs.push_back(&use);
    }
  }

  void scan(Operation* op) { // NOLINT(misc-no-recursion): the nesting is limited
    ++operations;
    can_be_called &=
        !isa<BarrierOp, RetireOp, BallotOp, ShuffleOp, AddressOp, TileOp, ArrayMmaOp>(op) &&
        !is_intrinsic(op) && !is_async_store(op);
    add(op->getName());
    add(op->getAttrDictionary());
    for (mlir::OpOperand& use : op->getOpOperands()) scan(use);
    if (auto loop = dyn_cast<LoopOp>(op); loop && loop.getUnroll() == 0U) {
      for (const Value bound : loop.getRange()) pin(bound);
      if (loop.getDown()) pin(loop.getDown());
    }
    for (mlir::Region& region : op->getRegions()) {
      shape.push_back(region.getNumArguments() + (region.empty() ? 0 : 1));
      if (region.empty()) continue;
      for (const Value argument : region.getArguments()) define(argument);
      for (Operation& inner : region.front()) scan(&inner);
    }
    for (const Value result : op->getResults()) define(result);
    if (op->getBlock() == body.getBody()) llvm::append_range(outputs, op->getResults());
  }

  /// Unrolling must know a bound, so the constants behind it cannot become parameters.
  void pin(Value bound) { // NOLINT(misc-no-recursion): each value is visited once
    if (!pinned_.insert(bound).second) return;
    Operation* op = bound.getDefiningOp();
    if (auto constant = llvm::dyn_cast_if_present<arith::ConstantOp>(op))
      return add(constant.getValue());
    if (is_outside(bound, body)) {
      can_be_called = false;
    } else if (op == nullptr) {
      auto loop = llvm::cast<LoopOp>(bound.getParentBlock()->getParentOp());
      can_be_called &= loop.has_range() && bound == loop.counter();
    } else {
      can_be_called &= op->getNumRegions() == 0;
      for (const Value operand : op->getOperands()) pin(operand);
    }
  }

  llvm::DenseMap<Value, uintptr_t> numbers_;
  llvm::DenseSet<Value> pinned_;
};

/// How often unrolling will repeat `op`, roughly.
size_t copies_of(Operation* op) {
  constexpr size_t unknown_iterations = 16;
  size_t copies = 1;
  for (auto loop = op->getParentOfType<LoopOp>(); loop; loop = loop->getParentOfType<LoopOp>()) {
    const size_t factor = loop.getUnroll().value_or(1);
    copies = std::min(copies * (factor == 0 ? unknown_iterations : factor), most_inlined);
  }
  return copies;
}

bool is_worth_calling(llvm::MutableArrayRef<Site> sites) {
  size_t copies = 0;
  for (const Site& site : sites) copies += copies_of(site.body);
  const size_t size = sites[0].operations;
  return sites[0].body.getNoinline() ||
         (size >= least_called && size * (copies - 1) > most_inlined);
}

/// Makes one function of the first site's body, and a call of each site.
class Outliner {
public:
  Outliner(KernelOp kernel, llvm::MutableArrayRef<Site> sites, unsigned number)
      : kernel_(kernel), sites_(sites), number_(number), arguments_(sites.size()) {}

  void run() {
    LoopOp first = sites_[0].body;
    Builder ops(first);
    ops.setInsertionPointToStart(kernel_.getBody());
    Block& body = ops.make<FunctionOp>(number_).getRegion().emplaceBlock();
    ops.setInsertionPointToEnd(&body);
    Values parameters;
    for (size_t i = 0; i < sites_[0].inputs.size(); ++i) parameters.push_back(parameter(ops, i));
    for (auto [use, value] : llvm::zip(sites_[0].inputs, parameters)) use->set(value);

    const auto results = llvm::filter_to_vector(llvm::seq(sites_[0].outputs.size()),
                                                [&](size_t i) { return is_result(i); });
    Builder end(first.next());
    Values words;
    for (const size_t i : results) words.append(to_words(end, sites_[0].outputs[i], false));
    // One call's argument may be another's output, so all are made before any output is replaced.
    SmallVector<CallOp> calls;
    for (auto [site, arguments] : llvm::zip(sites_, arguments_))
      calls.push_back(
          Builder(site.body).make<CallOp>(ValueRange(words).getTypes(), number_, arguments));
    for (auto [site, call] : llvm::zip(sites_, calls))
      take_results(site, call.getResults(), results);

    move_before(ops.make<ReturnOp>(words), first.getBody());
    for (Site& site : sites_) site.body.erase();
  }

private:
  /// What stands for an input inside the function.
  Value parameter(Builder& ops, size_t input) {
    const auto given =
        llvm::map_to_vector(sites_, [&](const Site& site) { return site.inputs[input]->get(); });
    // Equal constants may be several operations.
    std::vector<const void*> key;
    for (const Value value : given) {
      auto constant = value.getDefiningOp<arith::ConstantOp>();
      key.push_back(constant ? constant.getValue().getAsOpaquePointer()
                             : value.getAsOpaquePointer());
    }
    Value& known = parameters_[key];
    if (known) return known;
    if (given[0].getDefiningOp<arith::ConstantOp>() && llvm::all_equal(key))
      return known = ops.clone(*given[0].getDefiningOp())->getResult(0);

    const bool is_size = llvm::all_of(given, [&](Value value) { return is_small(value); });
    Values words;
    for (auto [site, value, arguments] : llvm::zip(sites_, given, arguments_)) {
      Builder before(site.body);
      words = to_words(before, value, is_size);
      arguments.append(words);
      passed_.insert_range(words);
    }
    for (Value& word : words) word = ops.getBlock()->addArgument(word.getType(), ops.getLoc());
    return known = from_words(ops, words, given[0].getType());
  }

  /// Whether it is an index that is known to be under 2^31.
  bool is_small(Value value) {
    if (!value.getType().isIndex()) return false;
    if (const auto constant = constant_of(value)) return constant->isIntN(31);
    return kernel_.getIndexBits() == 32 &&
           (llvm::is_contained(kernel_.getBody()->getArguments(), value) ||
            llvm::isa_and_present<CubePosOp, CubeCountOp>(value.getDefiningOp()));
  }

  bool is_result(size_t output) {
    return llvm::any_of(sites_, [&](Site& site) {
      return passed_.contains(site.outputs[output]) ||
             llvm::any_of(site.outputs[output].getUsers(),
                          [&](Operation* user) { return !site.body->isAncestor(user); });
    });
  }

  static void take_results(Site& site, ValueRange words, ArrayRef<size_t> results) {
    Builder ops(site.body);
    for (const size_t i : results) {
      Value output = site.outputs[i];
      const unsigned count = width_of(output);
      output.replaceUsesWithIf(
          from_words(ops, words.take_front(count), output.getType()),
          [&](mlir::OpOperand& use) { return !site.body->isAncestor(use.getOwner()); });
      words = words.drop_front(count);
    }
  }

  KernelOp kernel_;
  llvm::MutableArrayRef<Site> sites_;
  unsigned number_;
  SmallVector<Values> arguments_;
  /// All of those. The lane of a vector that another call builds may have no other use outside it.
  llvm::DenseSet<Value> passed_;
  std::map<std::vector<const void*>, Value> parameters_;
};

/// The functions that have no other inside.
SmallVector<LoopOp> innermost_functions(KernelOp kernel) {
  SmallVector<LoopOp> found;
  for (Operation* op : collect_if(kernel, is_function)) {
    while (!found.empty() && found.back()->isAncestor(op)) found.pop_back();
    found.push_back(llvm::cast<LoopOp>(op));
  }
  return found;
}

} // namespace

LogicalResult inline_functions(KernelOp kernel, const TargetInfo& /*target*/) {
  for (Operation* op : collect_if(kernel, is_function)) {
    dissolve(llvm::cast<LoopOp>(op));
    inline_body(llvm::cast<LoopOp>(op));
  }
  return mlir::success();
}

LogicalResult lower_functions(KernelOp kernel, const TargetInfo& /*target*/) {
  unsigned functions = 0;
  for (auto bodies = innermost_functions(kernel); !bodies.empty();
       bodies = innermost_functions(kernel)) {
    llvm::for_each(bodies, dissolve);
    std::map<std::vector<uintptr_t>, size_t> numbers;
    std::vector<std::vector<Site>> groups;
    SmallVector<LoopOp> inlined;
    for (LoopOp body : bodies) {
      for (Operation* op :
           collect_if(body, llvm::IsaPred<UnitPosOp, CubePosOp, CubeCountOp, SharedOp>))
        op->moveBefore(body);
      Site site(body);
      if (!site.can_be_called) {
        inlined.push_back(body);
        continue;
      }
      const auto [entry, is_new] = numbers.try_emplace(std::move(site.shape), groups.size());
      (is_new ? groups.emplace_back() : groups[entry->second]).push_back(std::move(site));
    }
    for (std::vector<Site>& sites : groups) {
      if (!is_worth_calling(sites)) {
        for (const Site& site : sites) inlined.push_back(site.body);
        continue;
      }
      for (Site& site : sites) {
        if (site.arrays.empty()) continue;
        for (const ArrayOp array : site.arrays) pass_by_value(array, site.body);
        site = Site(site.body);
      }
      Outliner(kernel, sites, functions++).run();
    }
    llvm::for_each(inlined, inline_body);
  }
  return mlir::success();
}

} // namespace cube::ir
