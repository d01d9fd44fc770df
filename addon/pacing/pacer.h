// Pacing: the threads that serve outputs, and the rules for which datagram leaves when.
#pragma once

#include "pacing/scheduler.h"
#include "sending/fast_path.h"
#include "system/wakeup.h"

#include <atomic>
#include <thread>

namespace slicecast {

struct Pace {
  /// The most of one output that may leave together.
  Ticks longestBurst{};
  /// This pacer's place among the engine's.
  int index = 0;
  /// The core to stay on; negative for any.
  int cpu = -1;
  bool fastPath = false;
};

/// A thread that runs a scheduler by the monotonic clock, and sends what it decides.
class Pacer {
public:
  /// Throws std::system_error if the thread cannot start, or cannot have its core or its fast path.
  explicit Pacer(const Pace& pace);

  /// Starts an output now. It, its sender and its host must live until it is retired, or the pacer is gone.
  void add(Output& output);
  void setBurst(Ticks burst) { scheduler_.setBurst(burst); }

  struct Handover {
    /// Sorted.
    std::span<Sender* const> senders;
    Pacer* heir = nullptr;
  };
  /// Passes some senders' outputs on, with their schedules. It waits until this thread has let go of them.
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
    /// Spent in the kernel's send calls. Its own split of a thread's time is sampled, in step with the pacer's tick.
    Published<std::int64_t> sendingTicks;
  };
  [[nodiscard]] const Counters& counters() const { return counters_; }
  [[nodiscard]] const Scheduler::Counters& timing() const { return scheduler_.counters(); }

private:
  void run(const std::stop_token& stop);
  Ticks transmit(std::span<Message> messages, Sender& sender);

  bool isRealtime_ = false;
  Wakeup wakeup_;
  std::atomic<Output*> arrivals_{nullptr};
  std::atomic<const Handover*> handover_{nullptr};
  Counters counters_;

  // The thread's own.
  Scheduler scheduler_;
  std::optional<FastPath> fastPath_;

  /// Last, so that it has ended before the rest goes.
  std::jthread thread_;
};

} // namespace slicecast
