#include "harness.hpp"

#include <chrono>
#include <cmath>
#include <random>

namespace bench {

using namespace cube;

namespace {

constexpr std::size_t rounds = 9;
/// A GPU slows down while the host checks a result, and takes a while to speed up again.
constexpr std::size_t warm_up_rounds = 12;
/// A batch lasts this long, so that waiting for its end does not count.
constexpr double batch_seconds = 0.02;

double seconds_each(const Device& device, const Work& work, int runs) {
  device.sync();
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < runs; ++i) work();
  device.sync();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / runs;
}

/// Fills a buffer with numbers that look random.
void scramble(Slice<f32> out) {
  Var<u32> bits = cast<u32>(absolute_pos());
  for (const u32 factor : {0x9E3779B1U, 0x85EBCA77U, 0xC2B2AE3DU})
    bits = (bits ^ bits >> 15) * factor;
  cube_if (absolute_pos() < out.len()) out[absolute_pos()] = cast<f32>(bit_cast<i32>(bits));
}

class Timer {
public:
  Timer(const Device& device, const Work& work) : device_(device), work_(work) {
    work();
    runs_ = static_cast<int>(std::ceil(batch_seconds / seconds_each(device, work, 2)));
  }

  void sample() { samples_.push_back(seconds_each(device_, work_, runs_)); }

  double median() {
    samples_.erase(samples_.begin(), samples_.end() - rounds);
    std::sort(samples_.begin(), samples_.end());
    return samples_[samples_.size() / 2];
  }

private:
  Device device_;
  Work work_;
  int runs_ = 1;
  std::vector<double> samples_;
};

} // namespace

Result compare(const Device& device, const Work& ours, const std::map<std::string, Work>& peers) {
  Timer our_timer(device, ours);
  std::map<std::string, Timer> peer_timers;
  for (const auto& [name, work] : peers) peer_timers.try_emplace(name, device, work);
  for (std::size_t round = 0; round < warm_up_rounds + rounds; ++round) {
    our_timer.sample();
    for (auto& [name, timer] : peer_timers) timer.sample();
  }
  Result result;
  result.seconds = our_timer.median();
  for (auto& [name, timer] : peer_timers) result.peers[name] = timer.median();
  return result;
}

Result compare_with_copy(const Device& device, std::size_t bytes, const Work& ours) {
  const Buffer<f32> from = device.empty<f32>(bytes / 2 / sizeof(f32));
  launch<scramble>(device, Grid::cover(from.size()), from);
  const Buffer<f32> to = device.empty<f32>(from.size());
  Result result = compare(device, ours, {{"copy", [&] { device.stream().copy(from, to); }}});
  result.bytes = bytes;
  return result;
}

std::vector<f32> random_floats(std::size_t count, f32 limit, u64 seed) {
  std::mt19937_64 random(seed);
  std::vector<f32> values(count);
  for (f32& value : values) value = static_cast<f32>(static_cast<i32>(random())) * 0x1p-31F * limit;
  return values;
}

} // namespace bench
