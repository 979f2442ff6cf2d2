// Ranks are threads here. tests/scripts/mpi.sh has processes.

#include "support/gguf_blocks.hpp"

#include <cube/collective.hpp>

#include <barrier>
#include <thread>

using namespace test;

namespace {

constexpr u32 ranks = 3;

/// Gives what `work` gives on each rank.
template <class Work>
auto on_ranks(Work work) {
  std::barrier meeting(ranks);
  std::array<std::span<const u8>, ranks> offered;
  std::array<std::invoke_result_t<Work, Communicator>, ranks> results;
  const auto run = [&](u32 rank) {
    const auto exchange = [&](std::span<const u8> own, const auto& take) {
      offered.at(rank) = own;
      meeting.arrive_and_wait();
      take();
      meeting.arrive_and_wait();
    };
    const auto all_gather = [&](std::span<const u8> own, std::span<u8> all) {
      exchange(own, [&] {
        auto next = all.begin();
        for (const auto part : offered) next = std::ranges::copy(part, next).out;
      });
    };
    const auto broadcast = [&](std::span<u8> bytes, u32 root) {
      exchange(bytes, [&] {
        if (rank != root) std::ranges::copy(offered.at(root), bytes.begin());
      });
    };
    results.at(rank) = work(Communicator(device(), {rank, ranks, all_gather, broadcast}));
  };
  std::vector<std::jthread> threads;
  threads.reserve(ranks);
  for (u32 rank = 0; rank < ranks; ++rank) threads.emplace_back(run, rank);
  threads.clear();
  return results;
}

/// A sum, a maximum, a broadcast from the last rank, and each rank's number.
std::vector<f32> use_all(const Communicator& all) {
  const Stream stream = device().create_stream();
  const Buffer<f32> out = device().empty<f32>(3 + all.ranks());
  const Buffer<f32> own = device().upload({static_cast<f32>(all.rank() + 1)});
  for (std::size_t i = 0; i < 3; ++i) stream.copy(own, out.slice(i, i + 1));
  all.all_reduce(stream, out.slice(0, 1));
  all.all_reduce(stream, out.slice(1, 2), ReduceKind::max);
  all.broadcast(stream, out.slice(2, 3), all.ranks() - 1);
  all.all_gather(stream, own, out.slice(3, out.size()));
  return out.read();
}

} // namespace

TEST_CASE("ranks reduce, broadcast and gather") {
  for (const std::vector<f32>& got : on_ranks(use_all)) CHECK_SAME(got, {6, 3, 3, 1, 2, 3});
  CHECK_SAME(use_all(Communicator()), {1, 1, 1, 1});
}

TEST_CASE("NCCL runs on one rank") {
  const auto connect = [] { return Communicator(device(), {}, NcclUse::always); };
  if (!has(!contains(refusal(connect), "NCCL cannot be used"), "NCCL")) return;
  const Communicator all = connect();
  CHECK(all.uses_nccl());
  CHECK_SAME(use_all(all), {1, 1, 1, 1});
}

TEST_CASE("a collective that makes no sense is refused on every rank") {
  const auto uneven = [](const Communicator& all) {
    return refusal([&] { all.all_reduce(device(), device().zeros<f32>(1 + all.rank() / 2)); });
  };
  for (const std::string& said : on_ranks(uneven)) CHECK_CONTAINS(said, "the same size");
  const auto one_is_wrong = [](const Communicator& all) {
    return refusal([&] {
      all.all_gather(device(), device().zeros<f32>(1 + all.rank() / 2), device().zeros<f32>(ranks));
    });
  };
  for (const std::string& said : on_ranks(one_is_wrong)) CHECK_CONTAINS(said, "the same size");
  const auto wraps = [](const Communicator& all) {
    const Stream stream = device().create_stream();
    const Buffer<i8> own = device().upload(std::vector<i8>{42});
    all.all_reduce(stream, own);
    if (own.read()[0] != 126) return std::string("the sum is wrong");
    return refusal([&] {
      all.all_reduce(stream, own);
      stream.sync();
    });
  };
  for (const std::string& said : on_ranks(wraps)) CHECK_CONTAINS(said, "does not fit its type");
  const Buffer<f32> two = device().zeros<f32>(2);
  CHECK_REFUSED("no rank 1 among 1", Communicator().broadcast(device(), two, 1));
  CHECK_REFUSED("1 times as long", Communicator().all_gather(device(), two.slice(0, 1), two));
  CHECK_REFUSED("apart from its input", Communicator().all_gather(device(), two, two));
  CHECK_REFUSED("both of its functions", Communicator(device(), {.ranks = 2}));
}

TEST_CASE("copy_rows keeps the values and the format of any weights") {
  const Shape shape{7, 64};
  const TensorBuffer floats(device().upload(random_between<f16>(448, -1, 1)), shape);
  const auto quantized = [&](const QuantScheme& scheme) {
    return quantize(device(), floats, scheme);
  };
  const WeightTensor tiled =
      quantized(QuantScheme::int4().with_mode(QuantMode::affine).per_block({2, 32}));
  std::vector<u32> order = iota<u32>(64);
  std::ranges::rotate(order, order.begin() + 5);
  for (const WeightTensor& weights :
       {WeightTensor(floats), tiled, tiled.with_column_order(device(), order),
        WeightTensor(quantized(QuantScheme::nvfp4())), WeightTensor(quantized({})),
        WeightTensor(device().upload(ordinary_blocks(GgufType::q5_0, 448)), shape,
                     GgufType::q5_0)}) {
    const WeightTensor some = copy_rows(device(), weights, 2, 5);
    CHECK(some.format_name() == weights.format_name());
    CHECK_SAME(dequantize(device(), some).read(),
               dequantize(device(), weights).slice(128, 320).read());
  }
  CHECK_REFUSED("cannot start at row 3", copy_rows(device(), tiled, 3, 5));
  CHECK_REFUSED("up to 8 of [7, 64]", copy_rows(device(), tiled, 2, 8));
}
