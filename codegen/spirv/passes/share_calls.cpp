// Vulkan's drivers inline every call, and NVIDIA's crashes on some that it is told to keep. So the
// calls in a block become the iterations of a loop, which holds the function once:
//
//   a = call f (x)               for step in 0..3 {
//   if c { call f (a + 1) }        if step == 0 { argument = x; callee = f }
//   b = call f (y)          =>     if step == 1 { argument = result + 1; callee = c ? f : none }
//                                  if step == 2 { argument = y; callee = f }
//                                  if callee == f { result = body of f (argument) }
//                                }
//                                b = result
//
// The code before each call is a step. A branch around calls is taken apart, and its code runs
// under a flag. Values that reach a later step are kept in variables.

#include "codegen/spirv/passes/passes.hpp"
#include "passes/cost.hpp"
#include "passes/regions.hpp"

#include <mlir/IR/IRMapping.h>

#include <deque>
#include <map>

namespace cube::ir {
namespace {

using Operations = SmallVector<Operation*>;

/// The calls that can share a body: they name one function, and pass the same memory.
using Group = SmallVector<CallOp>;

/// Whether it can be computed anywhere before its users. Later passes must still see what it is.
bool is_free(Operation* op) {
  return isa<ArrayOp, SharedOp>(op) ||
         (op->getNumOperands() == 0 && op->getNumRegions() == 0 && isPure(op));
}

bool must_stay(Operation* root) {
  return needs_other_units(root) || any_operation(root, [](Operation* op) {
           return isa<RetireOp, TileOp>(op) || is_async_store(op);
         });
}

Operations contents(Block& block) {
  return llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
}

/// Those that are in no further loop.
void find_calls(Operation* op, SmallVector<CallOp>& calls) { // NOLINT(misc-no-recursion)
  if (auto call = dyn_cast<CallOp>(op)) calls.push_back(call);
  if (!isa<scf::IfOp>(op)) return;
  for (mlir::Region& region : op->getRegions())
    for (Operation& inner : region.getOps()) find_calls(&inner, calls);
}

/// The groups that have more than one call.
std::vector<Group> groups_in(ArrayRef<Operation*> run) {
  SmallVector<CallOp> calls;
  for (Operation* op : run) find_calls(op, calls);
  std::map<std::pair<uint32_t, std::vector<const void*>>, size_t> numbers;
  std::vector<Group> groups;
  for (CallOp call : calls) {
    std::vector<const void*> memory;
    for (const Value value : call.getValues())
      if (isa<MemoryType>(value.getType())) memory.push_back(value.getAsOpaquePointer());
    const auto [entry, is_new] = numbers.try_emplace({call.getCallee(), memory}, groups.size());
    (is_new ? groups.emplace_back() : groups[entry->second]).push_back(call);
  }
  std::erase_if(groups, [](const Group& group) { return group.size() == 1; });
  return groups;
}

class Dispatcher {
public:
  Dispatcher(std::vector<Group> groups, Operation* first)
      : groups_(std::move(groups)), top_(first) {
    for (auto [number, group] : llvm::enumerate(groups_)) {
      for (const CallOp call : group) {
        group_of_[call] = number;
        for (Operation* op = call; op != first->getParentOp() && holders_.insert(op).second;)
          op = op->getParentOp();
      }
    }
  }

  /// `run` is the operations of a block from the one with the first call to that with the last.
  void rewrite(ArrayRef<Operation*> run) {
    loop_ = top_.loop(Values{word(top_, 0), word(top_, group_of_.size()), word(top_, 1)}, {}, {});
    top_.setInsertionPoint(loop_);
    for (Group& group : groups_) {
      results_.push_back(llvm::map_to_vector(group[0].getResultTypes(),
                                             [&](Type type) { return variable(top_, type); }));
    }
    begin_step();
    take(run, {});

    Builder ops(loop_);
    ops.setInsertionPointToEnd(loop_.getBody());
    const Value callee = variable(ops, ops.getI32Type());
    std::vector<Values> arguments;
    for (const size_t number : llvm::seq(groups_.size()))
      arguments.push_back(pass_arguments(ops, number, callee));
    keep_values();
    choose(ops, 0, steps_.size() - 1);
    for (auto [number, values] : llvm::enumerate(arguments)) call(ops, number, callee, values);
    ops.make<NextOp>(ops.boolean(true), ValueRange());
    loop_->getBlock()->getOperations().splice(std::next(loop_->getIterator()),
                                              steps_.back().getOperations());
  }

private:
  static Value word(Builder& ops, uint64_t value) { return ops.integer(ops.getI32Type(), value); }
  static Value variable(Builder& ops, Type type) { return ops.make<VarOp>(ops.zero(type)); }

  Builder at_end(Block& block) {
    Builder ops(loop_);
    ops.setInsertionPointToEnd(&block);
    return ops;
  }

  void begin_step() {
    step_of_[&steps_.emplace_back()] = steps_.size() - 1;
    pieces_.push_back(&steps_.back());
  }

  /// The step that holds `block`, or the last if none does.
  size_t step_around(Block* block) const {
    while (block != nullptr && block->getParentOp() != nullptr)
      block = block->getParentOp()->getBlock();
    return step_of_.lookup_or(block, steps_.size() - 1);
  }

  /// Moves `run` into the steps, to be run where `flag` is true or null.
  void take(ArrayRef<Operation*> run, Value flag) { // NOLINT(misc-no-recursion)
    Block* guarded = nullptr;
    for (Operation* op : run) {
      if (is_free(op)) {
        op->moveBefore(loop_);
      } else if (holders_.contains(op)) {
        guarded = nullptr;
        isa<CallOp>(op) ? take(llvm::cast<CallOp>(op), flag)
                        : take(llvm::cast<scf::IfOp>(op), flag);
      } else if (!flag) {
        op->moveBefore(&steps_.back(), steps_.back().end());
      } else {
        if (guarded == nullptr) {
          guarded = at_end(steps_.back()).make<scf::IfOp>(flag, false).thenBlock();
          pieces_.push_back(guarded);
        }
        op->moveBefore(guarded->getTerminator());
      }
    }
  }

  /// The call ends its step until `pass_arguments` replaces it.
  void take(CallOp call, Value flag) {
    call->moveBefore(&steps_.back(), steps_.back().end());
    flags_[call] = flag;
    begin_step();
    Builder ops = at_end(steps_.back());
    for (auto [result, kept] : llvm::zip(call.getResults(), results_[group_of_[call]]))
      result.replaceAllUsesWith(ops.make<GetOp>(result.getType(), kept));
  }

  void take(scf::IfOp branch, Value flag) { // NOLINT(misc-no-recursion)
    Builder ops = at_end(steps_.back());
    const auto within = [&](Value condition) {
      return flag ? ops.both(flag, condition) : condition;
    };
    const Value then = within(branch.getCondition());
    const Value otherwise =
        branch.elseBlock() != nullptr ? within(ops.invert(branch.getCondition())) : Value();
    take(contents(*branch.thenBlock()), then);
    if (otherwise) take(contents(*branch.elseBlock()), otherwise);
    if (branch.getNumResults() == 0) return branch.erase();
    replace(branch, at_end(steps_.back())
                        .branch(
                            then, branch.getResultTypes(),
                            [&] { return Values(branch.thenYield().getResults()); },
                            [&] { return Values(branch.elseYield().getResults()); }));
  }

  /// Gives a variable for each argument, or the value itself if all calls pass one from outside.
  Values pass_arguments(Builder& ops, size_t number, Value callee) {
    Group& group = groups_[number];
    Values arguments(group[0].getValues());
    for (auto [index, argument] : llvm::enumerate(arguments)) {
      const auto passes_it = [&](CallOp call) { return call.getValues()[index] == argument; };
      if (step_around(argument.getParentBlock()) == steps_.size() - 1 &&
          llvm::all_of(group, passes_it))
        continue;
      const Value passed = variable(ops, argument.getType());
      for (CallOp call : group) Builder(call).make<SetOp>(passed, call.getValues()[index]);
      argument = passed;
    }
    callees_.push_back({group[0].getLoc(), group[0].getCallee()});
    for (CallOp call : group) {
      Builder before(call);
      const Value chosen = word(before, number + 1);
      const Value flag = flags_[call];
      before.make<SetOp>(callee, flag ? before.select(flag, chosen, word(before, 0)) : chosen);
      is_always_one_ &= !flag && number == 0;
      call.erase();
    }
    return arguments;
  }

  /// Values whose steps do not overlap share a variable, since the loop carries each throughout.
  void keep_values() {
    std::multimap<size_t, std::pair<Type, Value>> in_use;
    llvm::DenseMap<Type, Values> unused;
    for (Block* piece : pieces_) {
      const size_t step = step_around(piece);
      for (; !in_use.empty() && in_use.begin()->first < step; in_use.erase(in_use.begin()))
        unused[in_use.begin()->second.first].push_back(in_use.begin()->second.second);
      Values values;
      for (Operation& op : *piece) llvm::append_range(values, op.getResults());
      for (Value value : values) {
        SmallVector<mlir::OpOperand*> later;
        for (mlir::OpOperand& use : value.getUses())
          if (piece->findAncestorOpInBlock(*use.getOwner()) == nullptr) later.push_back(&use);
        if (later.empty()) continue;
        Values& spare = unused[value.getType()];
        const Value kept = spare.empty() ? variable(top_, value.getType()) : spare.pop_back_val();
        Builder after(value.getDefiningOp());
        after.setInsertionPointAfterValue(value);
        after.make<SetOp>(kept, value);
        size_t last = step;
        for (mlir::OpOperand* use : later) {
          use->set(Builder(use->getOwner()).make<GetOp>(value.getType(), kept));
          last = std::max(last, step_around(use->getOwner()->getBlock()));
        }
        in_use.emplace(last, std::pair(value.getType(), kept));
      }
    }
  }

  /// Runs the one of these steps that the counter names, by halving them.
  void choose(Builder& ops, size_t first, size_t end) { // NOLINT(misc-no-recursion)
    if (end - first == 1) {
      Block* block = ops.getBlock();
      return block->getOperations().splice(block->end(), steps_[first].getOperations());
    }
    const size_t middle = std::midpoint(first, end);
    ops.branch(
        ops.compare(Predicate::ult, loop_.counter(), middle), {},
        [&] { return choose(ops, first, middle), Values(); },
        [&] { return choose(ops, middle, end), Values(); });
  }

  void call(Builder& ops, size_t number, Value callee, Values arguments) {
    const Builder::InsertionGuard guard(ops);
    ops.setLoc(callees_[number].first);
    if (!is_always_one_) {
      const Value is_chosen =
          ops.compare(Predicate::eq, ops.make<GetOp>(ops.getI32Type(), callee), number + 1);
      ops.setInsertionPointToStart(ops.make<scf::IfOp>(is_chosen, false).thenBlock());
    }
    const auto type_in = [](Value kept) { return kept.getDefiningOp<VarOp>().getInit().getType(); };
    for (Value& argument : arguments)
      if (argument.getDefiningOp<VarOp>()) argument = ops.make<GetOp>(type_in(argument), argument);
    auto call = ops.make<CallOp>(llvm::map_to_vector(results_[number], type_in),
                                 callees_[number].second, arguments);
    for (auto [kept, result] : llvm::zip(results_[number], call.getResults()))
      ops.make<SetOp>(kept, result);
  }

  std::vector<Group> groups_;
  /// Inserts before the loop.
  Builder top_;
  LoopOp loop_;
  llvm::DenseMap<Operation*, size_t> group_of_;
  /// The calls of the groups, and the branches around them.
  llvm::DenseSet<Operation*> holders_;
  llvm::DenseMap<Operation*, Value> flags_;
  /// The last is what follows the loop.
  std::deque<Block> steps_;
  llvm::DenseMap<Block*, size_t> step_of_;
  /// The steps and their blocks under flags, in order.
  SmallVector<Block*> pieces_;
  /// For each group.
  std::vector<Values> results_;
  SmallVector<std::pair<mlir::Location, uint32_t>> callees_;
  bool is_always_one_ = true;
};

void share_in(Block& block);

/// `run` has neighbours in one block, none of which must stay.
void share_in(ArrayRef<Operation*> run) { // NOLINT(misc-no-recursion): the nesting is limited
  std::vector<Group> groups = groups_in(run);
  if (groups.empty()) return;
  Block* block = run[0]->getBlock();
  llvm::SetVector<Operation*> holders;
  for (const Group& group : groups)
    for (const CallOp call : group) holders.insert(block->findAncestorOpInBlock(*call));
  const auto is_other = [&](Operation* op) { return !holders.contains(op); };
  run = run.drop_while(is_other);
  while (is_other(run.back())) run = run.drop_back();
  // A branch that has all the calls on one side need not be taken apart.
  for (mlir::Region& region : run[0]->getRegions()) {
    const auto is_inside = [&](CallOp call) { return region.isAncestor(call->getParentRegion()); };
    if (llvm::all_of(groups, [&](const Group& group) { return llvm::all_of(group, is_inside); }))
      return share_in(region.front());
  }
  Dispatcher(std::move(groups), run[0]).rewrite(run);
}

void share_in(Block& block) { // NOLINT(misc-no-recursion)
  Operations run;
  // Sharing adds reads of variables to the rest of the block, so that is not listed beforehand.
  for (Operation* op : llvm::make_pointer_range(block.without_terminator())) {
    if (isa<FunctionOp>(op)) continue;
    if (!must_stay(op)) {
      run.push_back(op);
      continue;
    }
    share_in(std::exchange(run, {}));
    if (!isa<scf::IfOp>(op)) continue;
    for (mlir::Region& region : op->getRegions())
      if (!region.empty()) share_in(region.front());
  }
  share_in(run);
}

void inline_call(CallOp call, FunctionOp function) {
  mlir::IRMapping values;
  values.map(function.getBody()->getArguments(), call.getValues());
  Builder ops(call);
  for (Operation& op : function.getBody()->without_terminator()) ops.clone(op, values);
  replace(call, llvm::map_to_vector(function.getBody()->getTerminator()->getOperands(),
                                    [&](Value value) { return values.lookup(value); }));
}

} // namespace

LogicalResult share_calls(KernelOp kernel, const TargetInfo& target) {
  if (failed(remove_dead_code(kernel, target))) return mlir::failure();
  const auto loops = collect<LoopOp>(kernel);
  for (LoopOp loop : llvm::reverse(loops)) share_in(*loop.getBody());
  std::map<uint32_t, FunctionOp> functions;
  for (FunctionOp function : kernel.getOps<FunctionOp>())
    functions[function.getNumber()] = function;
  uint64_t cost = total_cost(kernel);
  llvm::DenseSet<uint32_t> counted;
  const auto finish = [&](Operation* root) {
    share_in(root->getRegion(0).front());
    for (CallOp call : collect<CallOp>(root)) {
      const FunctionOp function = functions.at(call.getCallee());
      if (!counted.insert(call.getCallee()).second) cost += total_cost(function);
      if (cost > most_operations) return false;
      inline_call(call, function);
    }
    return true;
  };
  // A function has a higher number than those that it calls.
  if (!llvm::all_of(llvm::make_second_range(functions), finish) || !finish(kernel)) {
    return mlir::emitError(kernel.getLoc())
           << "inlining takes this kernel past " << most_operations << " operations; on Vulkan, "
           << "calls share a function only in one loop, and with no barrier or plane operation "
           << "between them";
  }
  for (FunctionOp function : llvm::make_second_range(functions)) function.erase();
  return mlir::success();
}

} // namespace cube::ir
