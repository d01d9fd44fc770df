#pragma once

#include "sending/fast_path.h"
#include "sending/stream.h"
#include "sending/timing_wheel.h"

#include <semaphore.h>

#include <atomic>
#include <thread>
#include <vector>

namespace slicecast {

struct Pace {
  /// How much of one stream may leave together.
  Ticks burst{};
  /// This pacer's number, of how many. Their ticks take turns.
  int index = 0;
  int count = 1;
  /// The core to stay on; negative for any.
  int cpu = -1;
  bool fastPath = false;
};

/// A thread that sends its streams' datagrams when they are due. It allocates nothing, and waits on no lock.
class Pacer {
public:
  /// Upper bounds of the lateness histogram. One more bucket holds the rest.
  static constexpr std::array kLatenessMicroseconds{250,  500,   1000,  2000,  3000,  4000,   6000,
                                                    8000, 12000, 16000, 24000, 50000, 100000, 500000};
  static constexpr std::size_t kMostStreams = 65536;

  /// Throws std::system_error if the thread cannot start, or cannot have its core or its fast path.
  explicit Pacer(const Pace& pace);
  ~Pacer();
  Pacer(const Pacer&) = delete;
  Pacer& operator=(const Pacer&) = delete;
  Pacer(Pacer&&) = delete;
  Pacer& operator=(Pacer&&) = delete;

  /// Starts a stream now. It and its sender must live until it is retired, or the pacer is gone.
  void add(Stream& stream);

  struct Handover {
    /// Sorted.
    std::span<Sender* const> senders;
    Pacer* heir = nullptr;
  };
  /// Passes some senders' streams on, with their schedules. It waits until this thread has let go of them.
  void handOver(const Handover& handover);

  [[nodiscard]] bool isRealtime() const { return isRealtime_; }
  /// The CPU time of the thread so far.
  [[nodiscard]] std::chrono::duration<double> cpuTime();

  struct Counters {
    Published<std::int64_t> bytes;
    Published<std::int64_t> datagrams;
    Published<std::int64_t> messages;
    Published<std::int64_t> zeroCopyMessages;
    Published<std::int64_t> fastPathMessages;
    Published<std::int64_t> droppedDatagrams;
    Published<std::int64_t> slips;
    Published<std::int64_t> latenessTicks;
    /// Spent in the kernel's send calls. Its own split of a thread's time is sampled, in step with the pacer's tick.
    Published<std::int64_t> sendingTicks;
    std::array<Published<std::int64_t>, kLatenessMicroseconds.size() + 1> lateness;
  };
  [[nodiscard]] const Counters& counters() const { return counters_; }

private:
  struct Due {
    Sender* sender = nullptr;
    Stream* stream = nullptr;
  };

  void run(const std::stop_token& stop);
  void sleepUntil(Ticks time);
  void takeArrivals();
  void passOn(const Handover& handover);
  void serveDue();
  void prefetch(std::size_t index) const;
  void putBack(const Due& due);
  bool shape(Stream& stream);
  void flush(Sender& sender);
  void noteLateness(Ticks lateness);

  const Ticks burst_;
  const Ticks tick_;
  bool isRealtime_ = false;
  sem_t wake_{};
  std::atomic<Stream*> arrivals_{nullptr};
  std::atomic<const Handover*> handover_{nullptr};
  Counters counters_;

  // The thread's own.
  Ticks now_{};
  std::int64_t arrived_ = 0;
  TimingWheel<Due> wheel_;
  std::vector<Due> due_;
  Batch batch_;
  std::optional<FastPath> fastPath_;

  std::jthread thread_;
};

} // namespace slicecast
