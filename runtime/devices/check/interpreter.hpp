#pragma once

// Runs one cube of a traced kernel, and throws an `Error` at the first thing that the language
// leaves open or only guards. The units of a strand go through each operation together, so the
// active units are those that the structured control flow says.

#include "runtime/devices/check/evaluate.hpp"
#include "runtime/devices/check/mbarrier.hpp"
#include "runtime/devices/check/scheduler.hpp"

#include <map>

namespace cube::ir {

class Interpreter {
public:
  Interpreter(Scheduler& grid, std::span<const uint64_t> slots);

  /// Becomes the cube with this number, at its first operation.
  void start(uint64_t cube);
  [[nodiscard]] uint64_t number() const { return cube_; }
  /// Runs the strand until it ends or must wait.
  void resume(Strand& strand);
  [[noreturn]] void fault(Operation* op, uint32_t unit, const std::string& message) const;

  /// For a barrier that is the strand's next operation.
  void arrive_at_barrier(const Strand& strand);
  /// `other` has finished, or is at a barrier of the kind of `barrier`.
  void check_agrees(Operation* barrier, const Strand& other) const;

  // For when no strand can go on.
  void check_may_go_on(const Strand& strand);
  std::string awaited_by(const Strand& strand);

  /// Once the whole cluster has finished.
  void check_end();

  std::vector<Strand> strands;

private:
  /// What TMA and wgmma have done to 16 bytes of a tile.
  struct Piece {
    struct Use {
      Operation* op = nullptr;
      Event event;
    };
    Use write;
    /// The last of each agent since.
    SmallVector<Use, 1> reads;
  };
  static constexpr unsigned piece_bytes = 16;

  /// The memory that a value names.
  struct Region {
    /// Null for borrowed memory, which counts as written.
    CheckedBytes* bytes = nullptr;
    std::byte* start = nullptr;
    /// From one unit's array to the next one's.
    size_t unit_stride = 0;
    size_t size = 0;
    Space space = Space::global;
    bool may_race = false;
    /// What `cube.address` gives.
    uint64_t address = 0;
    /// Empty unless it has tiles and the kernel asynchronous work.
    std::vector<Piece> pieces = {};
  };

  /// A `cube.tile` of one unit.
  struct Tile {
    /// Of a byte of a stored row.
    [[nodiscard]] size_t offset(unsigned stored_row, unsigned byte) const;
    [[nodiscard]] size_t element_offset(unsigned row, unsigned column) const;

    TileType type;
    Value memory;
    uint32_t start;
    uint32_t skipped;
  };

  /// An `async` store that has not landed.
  struct Load {
    StoreOp op;
    CheckedBytes* bytes;
    std::byte* place;
    /// The unit's commits before it.
    uint64_t group;
  };
  struct Loads {
    std::deque<Load> pending;
    uint64_t groups = 0;
  };

  /// A matrix of numbers, by rows.
  struct Dense;

  // Values and control flow, in interpreter.cpp.
  void prepare(Operation* op);
  /// One lane of a value, for all units.
  uint64_t* row(Value value, unsigned lane = 0);
  uint32_t word(Value value, uint32_t unit) { return static_cast<uint32_t>(row(value)[unit]); }
  void fill(Value value, unsigned lane, uint64_t bits);
  void copy(ValueRange to, ValueRange from, const Units& units);

  bool may_run(Strand& strand);
  void execute(Operation* op, Strand& strand);
  void enter(scf::IfOp op, Strand& strand);
  void enter(LoopOp op, Strand& strand);
  void enter(ExitOp op, Strand& strand);
  void leave_block(Strand& strand);
  void leave_frame(Strand& strand);
  void iterate(LoopOp op, Strand& strand, bool is_first);
  void rejoin(Units& active, const Units& others);
  bool step_counter(LoopOp op, uint32_t unit, bool is_first);
  uint64_t state_of(LoopOp op, const Units& active);

  void compute(Operation* op, const Units& active);
  void move_lanes(Operation* op, const Units& active);
  void run(BitcastOp op, const Units& active);
  void run(ReduceOp op, const Units& active);
  void run(PrintOp op, const Units& active);

  // Planes and memory, in collective.cpp.
  void run(BarrierOp op, const Units& active);
  void run(BallotOp op, const Units& active);
  void run(ShuffleOp op, const Units& active);
  void check_no_barrier_missed(const Units& units) const;
  void bind_buffer(Value memory, uint64_t address);
  void allocate(Value memory, size_t size, size_t copies);
  void forget_contents(Value memory, const Units& units);
  void check_guard(Operation* op, Value guard, uint32_t unit);
  void check_no_race(Operation* op, uint32_t unit, Space space, uint64_t address, unsigned bytes);
  [[noreturn]] void report_unwritten(Operation* op, uint32_t unit, const Region& region) const;
  /// Checks and notes an access, and gives its place.
  std::byte* touch(Operation* op, uint32_t unit, const Region& region, uint64_t offset,
                   unsigned bytes);
  void write(std::byte* place, uint64_t value, unsigned bytes);
  void access(Operation* op, const Access& access, const Units& active);
  uint64_t updated(AtomicOp op, uint64_t old, uint32_t unit);

  // mbarriers and TMA, in async.cpp.
  [[nodiscard]] Agent agent(uint32_t unit) const { return grid_.races.agent(cube_, unit); }
  Mbarrier& mbarrier(Operation* op, uint32_t unit, uint32_t address);
  void check_bytes(const Mbarrier& barrier) const;
  bool may_pass(MbarrierWaitOp op, const Units& active);
  void run(MbarrierInitOp op, const Units& active);
  void run(MbarrierArriveOp op, const Units& active);
  void run(MbarrierExpectOp op, const Units& active);
  void run(MbarrierCompleteOp op, const Units& active);
  void run(MbarrierWaitOp op, const Units& active);
  void run(TensorLoadOp op, const Units& active);
  void run(TensorStoreOp op, const Units& active);
  void run(BulkLoadOp op, const Units& active);
  void run(BulkStoreOp op, const Units& active);
  template <class Op>
  void copy_bulk(Op op, uint32_t unit, Event event);
  Event start_store(Operation* op, uint32_t unit);
  void run(CopyWaitOp op, const Units& active);
  void run(ProxyFenceOp op, const Units& active);
  template <class Op, class Visit>
  void for_each_piece(Op op, uint32_t unit, Visit visit);
  Event enqueue(AsyncQueue& queue, Operation* op);
  void drain(AsyncQueue& queue, unsigned pending, std::span<const uint32_t> units);

  // `load_async`, in loads.cpp.
  void start_load(StoreOp op, uint32_t unit, const Region& region, std::byte* place);
  void run(LoadCommitOp op, const Units& active);
  void run(LoadWaitOp op, const Units& active);

  // Tiles, in tiles.cpp.
  Tile tile_of(Value tile, uint32_t unit);
  void check_not_in_use(Operation* op, uint32_t unit, const Piece& piece, bool is_write) const;
  /// `touch` for 16 bytes that TMA or wgmma reads or writes, in any cube of the cluster.
  std::byte* touch_piece(Operation* op, uint32_t unit, Region& region, size_t offset, Event event);
  /// The first unit of each plane that is active. It must be whole.
  Units whole_planes(Operation* op, const Units& active) const;
  void run(LoadMatrixOp op, const Units& active);
  void run(StoreMatrixOp op, const Units& active);
  void run(MmaOp op, const Units& active);
  void run(CooperativeMmaOp op, const Units& active);
  void enter(MmaAsyncOp op, Strand& strand);
  void enter(MmaWaitOp op, Strand& strand);
  void check_accumulators(Operation* op, ValueRange values, const Strand& strand);
  void check_warpgroups() const;
  Dense read_fragment(FragmentType type, ValueRange words, uint32_t first_unit);
  Dense read_tile(MmaAsyncOp op, Value operand, uint32_t unit, unsigned first_row, unsigned rows,
                  Event event);
  void write_fragment(FragmentType type, ValueRange words, uint32_t first_unit, const Dense& matrix,
                      uint64_t mark);

  Scheduler& grid_;
  KernelOp kernel_;
  unsigned units_;
  unsigned plane_dim_;
  uint64_t cube_ = 0;

  llvm::DenseMap<Value, size_t> first_row_;
  std::vector<uint64_t> rows_;
  llvm::DenseMap<Operation*, Evaluator> computations_;
  llvm::DenseMap<Value, Region> regions_;
  std::vector<std::unique_ptr<CheckedBytes>> own_memory_;
  uint64_t shared_bytes_ = 0;

  llvm::DenseMap<Operation*, SmallVector<Value>> deciding_values_;
  std::vector<bool> terminated_;
  /// For each unit, a barrier that others have passed without it. It may only terminate.
  std::vector<Operation*> missed_barrier_;

  /// By address.
  std::map<uint32_t, Mbarrier> mbarriers_;
  /// By unit.
  std::map<uint32_t, AsyncQueue> stores_;
  std::map<uint32_t, Loads> loads_;
  /// The last arrival here of each unit of another cube, with its time.
  std::map<Agent, std::pair<Mbarrier::Call, uint32_t>> visits_;
};

} // namespace cube::ir
