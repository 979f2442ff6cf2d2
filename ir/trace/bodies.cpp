// The C++ bodies of constructs, and the ways in which C++ can leave one that a trace cannot follow.

#include "ir/errors.hpp"
#include "ir/trace/record.hpp"

namespace cube::ir {

using detail::Construct;

const char* macro_of(Construct construct) {
  return std::array{"cube_if",    "cube_else", "cube_switch", "cube_case",     "cube_default",
                    "cube_while", "cube_for",  "cube_role",   "cube_function", "function"}
      .at(static_cast<size_t>(construct));
}

namespace {

bool is_loop(Construct construct) {
  return construct == Construct::while_body || construct == Construct::for_body;
}

/// The iterations of a loop over a range, if they are known.
std::optional<u64> iterations_of(LoopOp loop) {
  auto from = constant_of(loop.first());
  auto to = constant_of(loop.limit());
  const auto step = constant_of(loop.step());
  if (!from || !to || !step || (loop.getDown() && !is_constant(loop.getDown(), 1)))
    return std::nullopt;
  if (loop.getDown()) std::swap(from, to);
  if (step->isZero() || (loop.getIsSigned() ? from->sge(*to) : from->uge(*to))) return 0;
  return (*to - *from - 1).udiv(*step).getZExtValue() + 1;
}

/// Says how often C++ could run the body that has just been opened.
void count_runs(Transcript::Body& body, Scope& scope) {
  if (body.construct == Construct::switch_body || body.construct == Construct::function_body) {
    body.fewest_runs = body.most_runs = 1;
  } else if (body.construct == Construct::callback_body) {
    body.fewest_runs = 1;
    body.most_runs = 2;
  } else if (auto loop = dyn_cast<LoopOp>(scope.block->getParentOp())) {
    const std::optional<u64> known = iterations_of(loop);
    body.fewest_runs = known.value_or(0);
    body.most_runs = known.value_or(UINT64_MAX);
  } else {
    const Value condition = llvm::cast<scf::IfOp>(scope.block->getParentOp()).getCondition();
    const unsigned taken = body.construct == Construct::else_body ? 0 : 1;
    body.fewest_runs = is_constant(condition, taken) ? 1 : 0;
    body.most_runs = is_constant(condition, 1 - taken) ? 0 : 1;
    if (body.construct != Construct::while_body || body.most_runs == 0) return;
    body.most_runs = UINT64_MAX;
    body.is_host_loop = body.fewest_runs == 1;
    body.first_call = scope.parent->first_call;
  }
}

/// The stray jumps of the file that `where` is in, if that can be read.
const std::optional<std::vector<StrayJump>>& jumps_in_file(Tracer& tracer, Where where) {
  const auto [entry, is_new] = tracer.bodies.jumps.try_emplace(where.file_name());
  if (is_new) entry->second = find_stray_jumps(where);
  return entry->second;
}

std::string message_for(const StrayJump& stray) {
  if (stray.jump.empty()) {
    return "this never runs, since the cube_function before it returns from its C++ function; move "
           "it inside, and write cube_return for a return";
  }
  if (stray.jump == "continue") {
    return "a native continue would only end the body of this " + stray.body +
           "; write cube_continue in a cube_for or a cube_while, and in a plain loop put the rest "
           "of its body under cube_else";
  }
  return "this " + stray.jump + " is in a plain C++ loop, but would leave the " + stray.construct +
         " around that; make the plain loop a cube_for";
}

void check_source(Tracer& tracer, Construct construct, Where where) {
  const auto& jumps = jumps_in_file(tracer, where);
  if (!jumps) return;
  for (const StrayJump& stray : *jumps) {
    if (stray.construct != macro_of(construct) || where.line() < stray.first_line ||
        where.line() > stray.last_line)
      continue;
    throw Error(
        located(tracer.specialization().title, where.file_name(), stray.line, message_for(stray)));
  }
}

u32 open_body(Tracer& tracer, Construct construct, Where where) {
  check_source(tracer, construct, where);
  Bodies& bodies = tracer.bodies;
  Transcript& transcript = tracer.transcript();
  const auto depth = static_cast<u32>(bodies.open.size());
  if (depth == bodies.constructs.size()) bodies.constructs.push_back(0);
  if (construct != Construct::else_body) ++bodies.constructs[depth];
  Transcript::Body body{.construct = construct,
                        .where = where,
                        .depth = depth,
                        .number = bodies.constructs[depth] - 1,
                        .first_call = static_cast<u32>(transcript.calls.size() + 1)};
  count_runs(body, tracer.scope());
  bodies.open.push_back({static_cast<u32>(transcript.bodies.size())});
  transcript.bodies.push_back(body);
  return bodies.open.back().body;
}

u32 close_body(Tracer& tracer) {
  const Bodies::Open closed = tracer.bodies.open.pop_back_val();
  Transcript::Body& body = tracer.transcript().bodies[closed.body];
  body.last_call = static_cast<u32>(tracer.transcript().calls.size());
  if (closed.returns_early || (!closed.exits.empty() && !body.is_host_loop)) body.fewest_runs = 0;
  const auto is_in_loop = [&](const Bodies::Open& outer) {
    return is_loop(tracer.transcript().bodies[outer.body].construct);
  };
  if (body.construct == Construct::if_body && body.last_call == body.first_call &&
      !jumps_in_file(tracer, body.where) && llvm::any_of(tracer.bodies.open, is_in_loop)) {
    tracer.warn(body.where, "the body of this cube_if traces nothing, and its source cannot be "
                            "read; if it has a native continue, write cube_continue");
  }
  return closed.body;
}

/// Refuses an exit that does not plainly belong to the innermost traced loop.
void bind_exit(Tracer& tracer, const char* name, u32 site, Where where) {
  for (Bodies::Open& open : llvm::reverse(tracer.bodies.open)) {
    const Transcript::Body& loop = tracer.transcript().bodies[open.body];
    if (loop.construct == Construct::function_body) {
      tracer.refuse("this {0} is not inside a loop of its cube_function; write cube_return", name);
    }
    if (!is_loop(loop.construct)) continue;
    if (StringRef(loop.where.function_name()) != where.function_name()) {
      tracer.refuse(
          "this {0} would leave the {1} of another function, at {2}:{3}; return a "
          "Var<bool> and leave the loop there, or write this function's loop with cube_for",
          name, macro_of(loop.construct), loop.where.file_name(), loop.where.line());
    }
    if (llvm::is_contained(open.exits, site)) {
      tracer.refuse("this {0} is in a plain C++ loop, but would leave the {1} around that; make "
                    "the plain loop a cube_for",
                    name, macro_of(loop.construct));
    }
    open.exits.push_back(site);
    return;
  }
}

/// Refuses a return from a lambda that has captured the `cube_function` around it.
void bind_return(Tracer& tracer, Where where) {
  for (Bodies::Open& open : llvm::reverse(tracer.bodies.open)) {
    const Transcript::Body& function = tracer.transcript().bodies[open.body];
    if (function.construct != Construct::function_body) continue;
    if (StringRef(function.where.function_name()) != where.function_name()) {
      tracer.refuse("this cube_return would leave the cube_function at {0}:{1}, and not its "
                    "lambda; give the lambda a cube_function of its own",
                    function.where.file_name(), function.where.line());
    }
    open.returns_early |= &open != &tracer.bodies.open.back();
    return;
  }
}

} // namespace
} // namespace cube::ir

namespace cube::detail::builder {

using namespace ir;

bool enter_body(Construct construct, Where where) {
  const u32 body = record({where, construct},
                          [&](Tracer& tracer) { return open_body(tracer, construct, where); });
  Replay* replay = listeners().second;
  return replay == nullptr || replay->enter(body);
}

bool leave_body() {
  const u32 body = record({Where()}, [](Tracer& tracer) { return close_body(tracer); });
  Replay* replay = listeners().second;
  return replay != nullptr && replay->repeat(body);
}

void exit_as_written(Exit kind, u32 site, Where where) {
  record({where, kind}, [&](Tracer& tracer) {
    if (kind == Exit::function) {
      bind_return(tracer, where);
    } else {
      bind_exit(tracer, kind == Exit::loop ? "cube_break" : "cube_continue", site, where);
    }
    exit(kind, where);
  });
}

void abandon(Construct construct, Where where) noexcept {
  const auto [tracer, replay] = listeners();
  if (replay != nullptr) replay->stray();
  if (tracer == nullptr) return;
  const char* fix = "; use cube_terminate in a kernel, cube_return in a cube_function, or "
                    "cube_break in a loop that is a cube_for";
  if (construct == Construct::function_body) fix = "; write cube_return";
  if (construct == Construct::case_body || construct == Construct::default_body)
    fix = "; a case never falls through, so leave out its break";
  tracer->fail_later(where,
                     std::string("a native return, break or exception left the body of this ") +
                         macro_of(construct) + fix);
}

} // namespace cube::detail::builder
