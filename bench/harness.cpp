#include "harness.hpp"

#include <chrono>
#include <cmath>
#include <random>
#include <thread>

namespace bench {

using namespace cube;

namespace {

Pace pace;

/// Another library's threads spin for a while after their work.
void wait_until_idle() {
  for (int i = 0; i < 100; ++i) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    if (std::clock() - before < CLOCKS_PER_SEC / 1000) return;
  }
}

double seconds_each(const Peer& peer, int runs) {
  peer.sync();
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < runs; ++i) peer.work();
  peer.sync();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / runs;
}

class Timer {
public:
  Timer(const Device& device, const Peer& peer) : peer_(peer) {
    if (!peer_.sync) peer_.sync = [device] { device.sync(); };
    peer_.work();
    runs_ = static_cast<int>(std::ceil(pace.batch_seconds / seconds_each(peer_, 2)));
  }

  void sample(bool shares_threads) {
    if (shares_threads) {
      wait_until_idle();
      peer_.work();
    }
    samples_.push_back(seconds_each(peer_, runs_));
  }

  double median() {
    samples_.erase(samples_.begin(), samples_.end() - static_cast<std::ptrdiff_t>(pace.rounds));
    std::sort(samples_.begin(), samples_.end());
    return samples_[samples_.size() / 2];
  }

private:
  Peer peer_;
  int runs_ = 1;
  std::vector<double> samples_;
};

} // namespace

void set_pace(const Pace& wanted) { pace = wanted; }

Result compare(const Device& device, const Work& ours, const std::map<std::string, Peer>& peers) {
  Timer our_timer(device, {ours});
  std::map<std::string, Timer> peer_timers;
  for (const auto& [name, work] : peers) peer_timers.try_emplace(name, device, work);
  const bool is_cpu = device.name() == "cpu";
  const bool shares_threads = is_cpu && peers.size() > peers.count("copy");
  for (std::size_t round = 0; round < (is_cpu ? 1 : pace.warm_up_rounds) + pace.rounds; ++round) {
    our_timer.sample(shares_threads);
    for (auto& [name, timer] : peer_timers) timer.sample(shares_threads);
  }
  Result result;
  result.seconds = our_timer.median();
  for (auto& [name, timer] : peer_timers) result.peers[name] = timer.median();
  return result;
}

Result compare_with_copy(const Device& device, std::size_t bytes, const Work& ours) {
  const Buffer<f32> from = random_buffer<f32>(device, bytes / 2 / sizeof(f32), 0);
  const Buffer<f32> to = device.empty<f32>(from.size());
  Result result = compare(device, ours, {{"copy", {[&] { device.stream().copy(from, to); }}}});
  result.bytes = bytes;
  return result;
}

std::size_t sets_for(const Settings& settings, std::size_t bytes) {
  // Four times the L2 cache of an H100.
  constexpr std::size_t rotated_bytes = std::size_t{200} << 20U;
  return settings.shrink > 1 ? 1 : std::max<std::size_t>(rotated_bytes / bytes + 1, 2);
}

std::vector<f32> random_floats(std::size_t count, f32 limit, u64 seed) {
  std::mt19937_64 random(seed);
  std::vector<f32> values(count);
  for (f32& value : values) value = static_cast<f32>(static_cast<i32>(random())) * 0x1p-31F * limit;
  return values;
}

std::vector<u8> random_blocks(GgufType type, std::size_t values) {
  const BlockFormat format = gguf_format(type);
  std::mt19937 random(2);
  std::vector<u8> bytes(values / format.values * format.bytes);
  for (u8& byte : bytes) byte = static_cast<u8>(random());
  for (std::size_t block = 0; block < bytes.size(); block += format.bytes) {
    if (type == GgufType::mxfp4) {
      bytes[block] = static_cast<u8>(110 + random() % 20);
    } else {
      bytes[block + (type == GgufType::q6_k ? 209 : 1)] &= 0xBFU;
      if (type == GgufType::q4_k) bytes[block + 3] &= 0xBFU;
    }
  }
  return bytes;
}

} // namespace bench
