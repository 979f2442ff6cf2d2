#pragma once

#include "ir/build.hpp"
#include "ir/trace/places.hpp"
#include "ir/trace/source_text.hpp"
#include "ir/trace/transcript.hpp"

#include <deque>

namespace cube::ir {

// TableGen declares a `detail` here, which would hide the outer one.
namespace detail {
using namespace cube::detail;
} // namespace detail

using detail::Operand;
using detail::Slot;
using detail::Where;

class Replay;

/// The body of the kernel, of a branch or of a loop.
struct Scope {
  Block* block = nullptr;
  Scope* parent = nullptr;
  unsigned depth = 0;
  unsigned loop_depth = 0;
  bool open = true;
  Where where;
  /// The first call in it, in the transcript.
  u32 first_call = 0;
  /// Whether it is a loop that some exit leaves.
  bool is_left = false;
  /// The variable that the right side of `&&` or `||` assigns.
  Slot result;
  /// Whether this is the rest of the kernel, for the planes that a role has not taken.
  bool follows_role = false;
};

/// What the `cube_role`s so far have taken.
struct Roles {
  unsigned count = 0;
  unsigned planes = 0;
  /// The sum over those planes of the registers that each unit keeps.
  unsigned registers = 0;
  /// The planes of the role that is being traced; 0 outside.
  unsigned open_planes = 0;
  /// The plane's number in the cube.
  Value plane;
  /// Whether the kernel has a pipeline, and whether that has taken the roles.
  bool has_pipeline = false;
  bool has_groups = false;
  bool is_pipeline = false;
};

/// The C++ bodies of constructs; see bodies.cpp.
struct Bodies {
  struct Open {
    /// Its place in the transcript.
    u32 body;
    /// The sites of a loop's exits.
    SmallVector<u32> exits = {};
    /// Whether it is a function that may return before its end.
    bool returns_early = false;
  };
  SmallVector<Open> open;
  /// How many each depth has had.
  SmallVector<u32> constructs;
  llvm::DenseMap<const char*, std::optional<std::vector<StrayJump>>> jumps;
};

/// What a `Slot` names.
struct Cell {
  enum class Kind : u8 { variable, memory, element, lane, choice };
  Kind kind = Kind::variable;
  DType type = DType::boolean;
  /// Whether a memory's elements are guarded.
  bool checked = true;
  unsigned width = 1;
  /// An alignment that all elements of a memory have, or that an element has.
  unsigned align = 1;
  Scope* scope = nullptr;
  Where where;

  /// A variable's value, or the memory that a slice or an element lies in.
  Value value;
  /// A variable is only a name for `value` until a nested block assigns it or a nested loop reads
  /// it. From then on it lives in this `cube.var`.
  Value storage;
  /// The outermost loop inside `scope` that last read the variable.
  const Scope* reader = nullptr;
  /// An element's byte offset, or the number of a lane or of the option that is chosen.
  Value position;
  Value guard;
  /// The variable that a lane belongs to.
  Cell* vector = nullptr;
  ArrayRef<Cell*> options;
  /// Whether `value` is a product whose full expression has not ended.
  bool fusable = false;
  /// Whether a pipeline's feed reads the variable, so that it must not change.
  bool is_frozen = false;
  /// For a promoted variable, how it can differ from C++'s value, and the variable that has that.
  u8 growth = 0;
  Slot wide;
};

/// The state of one trace.
class Tracer {
public:
  Tracer(mlir::MLIRContext& context, const Specialization& specialization);
  ~Tracer();
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;

  /// This thread's tracer, or null.
  static Tracer* current();
  /// This thread's tracer, set to emit at `where`. Throws if there is none or it has failed.
  static Tracer& at(Where where);
  /// The same, at the line of the last call.
  static Tracer& resume();

  mlir::OwningOpRef<KernelOp> finish();

  [[noreturn]] void refuse(const std::string& message) const;
  template <class... Args>
  [[noreturn]] void refuse(const char* format, Args&&... args) const {
    refuse(llvm::formatv(format, std::forward<Args>(args)...).str());
  }
  /// Throws an `Error` with the exception that is being handled nested in it.
  [[noreturn]] void pass_on(const std::string& cause) const;
  void warn(Where where, const std::string& message) const;
  /// Makes the next call throw, for use where throwing is not possible.
  void fail_later(Where where, const std::string& message);

  // Scopes

  Scope& scope() { return *scope_; }
  void open(Block* block, bool is_loop);
  void close();
  /// Throws once the trace is too long.
  void count(size_t steps);

  Transcript& transcript() { return *transcript_; }
  [[nodiscard]] std::shared_ptr<const Transcript> shared_transcript() const { return transcript_; }
  /// Adds a call that has been emitted to the transcript.
  void note(const Signature& call, const Transcript::Answer& answer);

  // Cells

  Slot add(Cell cell);
  /// A new variable that holds `value`.
  Slot define(DType type, Value value);
  /// The cell of a slot whose block is still open, or null.
  Cell* find(Slot slot);
  Cell& cell(Slot slot);
  Value read(Cell& cell);
  void write(Cell& cell, Value value);

  // Operands

  Type type_of(DType type);
  Value constant(DType type, detail::Number number);
  Value index(uint64_t value) { return constant(DType::usize, detail::Number::of(value)); }
  /// The operand's own type.
  DType dtype(const Operand& operand);
  /// The operand as a `type`: a traced one is converted, a number must fit.
  Value value(const Operand& operand, DType type);
  /// The same, but a number has its own type first, and is converted as a traced value would be.
  Value converted(const Operand& operand, DType type);
  /// `cast<to>` of a value of type `from`.
  Value convert(Value value, DType from, DType to);
  /// Broadcasts scalars to the width of the vectors, which must agree.
  void match_widths(llvm::MutableArrayRef<Value> values);
  unsigned checked_width(i64 width) const;
  /// A branch's condition: whether a scalar is not zero.
  Value truth(const Operand& operand);
  /// See `builder::apply`.
  Slot apply(detail::Op op, DType type, ArrayRef<Operand> operands);

  /// The next parameter, and its first block argument.
  std::pair<Parameter, unsigned> next_parameter(DType type, bool is_buffer);
  KernelOp kernel() { return *kernel_; }
  Value argument(unsigned number) { return kernel_->getBody()->getArgument(number); }

  [[nodiscard]] const Specialization& specialization() const { return specialization_; }

  Builder ops;
  bool fast_math = false;
  /// The last units of the cube, which `cube_dim` leaves out.
  u32 producer_units = 0;
  /// While it is not 0, variables of a lesser depth are frozen as they are read.
  unsigned freezing_depth = 0;
  /// Whether a call to the builder is under way, so that those it makes are its own.
  bool is_emitting = false;
  Roles roles;
  Bodies bodies;
  Places places;
  /// The options of all choices.
  std::deque<std::vector<Cell*>> options;
  /// By their bytes.
  llvm::DenseMap<mlir::Attribute, Value> tables;

private:
  void move_to(Where where);
  void give_storage(Cell& cell);
  Value read_choice(const Cell& cell);
  void write_choice(const Cell& cell, Value value);

  const Specialization& specialization_;
  mlir::OwningOpRef<KernelOp> kernel_;
  std::pair<Tracer*, Replay*> outer_;
  u32 serial_;
  Where where_;
  std::string failure_;
  size_t calls_ = 0;
  size_t parameters_ = 0;
  unsigned arguments_ = 0;
  std::deque<Scope> scopes_;
  Scope* scope_;
  std::deque<Cell> cells_;
  llvm::DenseMap<const char*, mlir::StringAttr> files_;
  std::shared_ptr<Transcript> transcript_ = std::make_shared<Transcript>();
};

} // namespace cube::ir
