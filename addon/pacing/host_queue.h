#pragma once

#include "system/ticks.h"

#include <algorithm>
#include <atomic>
#include <vector>

namespace slicecast {

class Output;
class Sender;

/// Orders a heap so that the item with the earliest `due` comes first.
inline constexpr auto kEarliestFirst = [](const auto& one, const auto& other) { return one.due > other.due; };

/// An output that waits to be served. It holds what choosing needs, so that choosing misses no cache.
struct Turn {
  Ticks due{};
  /// A late output is not served before this, so that it catches up at twice its rate at most.
  Ticks notBefore{};
  Output* output = nullptr;
  Sender* sender = nullptr;
  /// What it is expected to send; zero if it is only looked at.
  std::int64_t bytes = 0;
};

/// The outputs that one pacer sends to one destination host, earliest first, behind a token bucket.
///
/// The bucket fills a little faster than those outputs are playing at the moment. So it spreads datagrams that fall due
/// together, and limits catching up, with no knowledge of the host's port. One pacer owns it.
class HostQueue {
public:
  /// `busyQueues` counts the host's queues, on all pacers, that have outputs. They share its allowance for bursts.
  explicit HostQueue(std::atomic<int>& busyQueues) : busyQueues_(&busyQueues) {}

  /// An output joins or leaves. In between it has one turn, which is either in the queue or being served.
  void join();
  void leave();
  [[nodiscard]] bool isEmpty() const { return outputs_ == 0; }

  void push(const Turn& turn);
  /// Moves the turns that are due, as far as the bucket allows, to the end of `chosen`. The bucket holds what `window`
  /// brings at most.
  void choose(Ticks now, Ticks window, std::vector<Turn>& chosen);
  /// Ends what `choose` began at `now`, once those turns are back. Their bytes had left by `sentAt`. Returns when to
  /// choose again.
  Ticks finish(Ticks now, Ticks sentAt);

  /// Moves the turns for which `leaves` holds to the end of `taken`.
  template <typename Leaves> void takeIf(Leaves leaves, std::vector<Turn>& taken) {
    const auto leaving = std::partition(turns_.begin(), turns_.end(), [&](const Turn& turn) { return !leaves(turn); });
    taken.insert(taken.end(), leaving, turns_.end());
    turns_.erase(leaving, turns_.end());
    std::ranges::make_heap(turns_, kEarliestFirst);
  }

  /// A chosen turn is being served, so the bucket no longer keeps its expected bytes for it.
  void begin(const Turn& turn) { expected_ -= static_cast<double>(turn.bytes); }
  /// Whether that turn may send another burst, after `sent` bytes.
  [[nodiscard]] bool allows(const Turn& turn, std::int64_t sent) const {
    return credit_ > (sent < turn.bytes ? 0 : expected_);
  }
  void spend(std::int64_t bytes) { credit_ -= static_cast<double>(bytes); }

  /// In bytes a second.
  void addDemand(std::int64_t change) { demand_ += change; }
  /// Of the whole host, if its other queues are like this one.
  [[nodiscard]] double hostDemand() const { return static_cast<double>(demand_) * sharers(); }
  /// It has been late for a while, and not gaining.
  [[nodiscard]] bool isFallingBehind() const { return headroom_ > kHeadroom; }

private:
  /// How much faster than its streams play a host is sent. A port that is 93% full takes that.
  static constexpr double kHeadroom = 0.07;

  [[nodiscard]] double sharers() const { return std::max(1, busyQueues_->load(std::memory_order_relaxed)); }
  [[nodiscard]] double bytesPerTick() const;
  [[nodiscard]] double mostBurstBytes() const;
  void review(Ticks now, Ticks lag);

  std::atomic<int>* busyQueues_;
  std::vector<Turn> turns_;
  /// Due, but over their own limit.
  std::vector<Turn> skipped_;
  std::size_t outputs_ = 0;
  std::int64_t demand_ = 0;
  double headroom_ = kHeadroom;
  /// The bucket is a time between two visits, and bytes during one.
  Ticks emptyAt_{};
  double credit_ = 0;
  /// What the chosen turns that are still to be served are expected to send.
  double expected_ = 0;
  double chosenRate_ = 0;
  double chosenCredit_ = 0;
  Ticks lastRoundTook_{};
  Ticks reviewAt_{};
  Ticks leastLag_{};
  Ticks reviewedLag_{};
};

/// A destination host, with a queue for each pacer.
class Host {
public:
  explicit Host(std::size_t pacers) : queues_(pacers, HostQueue(busyQueues_)) {}
  HostQueue& queue(std::size_t pacer) { return queues_[pacer]; }

private:
  std::atomic<int> busyQueues_{0};
  std::vector<HostQueue> queues_;
};

} // namespace slicecast
