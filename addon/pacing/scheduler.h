#pragma once

#include "sending/output.h"

#include <functional>

namespace slicecast {

/// Decides which of a pacer's datagrams leave when. It reads no clock and no socket, so tests run it in made-up time.
///
/// It works in rounds. In each, every host that has something due gets one short turn, and the busiest host sets how
/// soon the next round comes. It allocates only where a host's queue grows, and waits on no lock.
class Scheduler {
public:
  /// Upper bounds of the lateness histogram. One more bucket holds the rest.
  static constexpr std::array kLatenessMicroseconds{250,  500,   1000,  2000,  3000,  4000,   6000,
                                                    8000, 12000, 16000, 24000, 50000, 100000, 500000};
  static constexpr std::size_t kMostOutputs = 65536;

  /// Sends messages on a socket, writes the outcome into each, and returns the time after that.
  using Transmit = std::function<Ticks(std::span<Message>, Sender&)>;

  /// `index` is its pacer's, and picks its queue of each host.
  Scheduler(std::size_t index, Ticks longestBurst, Transmit transmit);

  /// Starts an output, or goes on with one that another scheduler gave up.
  void add(Output& output, Ticks now);
  /// Gives up the outputs on some sockets, which must be sorted, and hands each to `take`.
  void remove(std::span<Sender* const> senders, const std::function<void(Output&)>& take);
  /// One round. Returns when the next is due.
  Ticks serve(Ticks now);

  /// How much of one output may leave together. Any thread may call it.
  void setBurst(Ticks burst) { burst_.set(std::min(burst, longestBurst_).count()); }

  struct Counters {
    Published<std::int64_t> slips;
    Published<std::int64_t> latenessTicks;
    std::array<Published<std::int64_t>, kLatenessMicroseconds.size() + 1> lateness;
  };
  [[nodiscard]] const Counters& counters() const { return counters_; }

private:
  struct Visit {
    Ticks due{};
    HostQueue* queue = nullptr;
  };

  [[nodiscard]] HostQueue& queueOf(const Output& output) const { return output.host().queue(index_); }
  void choose(Ticks now);
  void serveChosen();
  void prefetch(std::size_t step) const;
  void serveTurn(Turn& turn);
  Output::Burst addBurst(Output& output, Ticks due);
  Ticks burstOf(Output& output);
  void noteLateness(Ticks lateness);
  void setDemand(Output& output, std::int64_t demand) const;
  void flush(Sender& sender);
  void putBack(const Turn& turn);
  void leave(Output& output) const;
  [[nodiscard]] Ticks nextTick() const;

  std::size_t index_;
  Ticks longestBurst_;
  Transmit transmit_;
  Published<Ticks::rep> burst_;
  Counters counters_;

  Ticks now_{};
  /// The least time between two rounds, the end of that time, and when the next round was asked for.
  Ticks tick_{};
  Ticks tickEnd_{};
  Ticks wakeAt_ = kNever;
  /// A cap has lately refused a datagram. Its bucket is small, so rounds must come often.
  Ticks cappedUntil_{};
  /// Of the busiest host in the last few rounds, in bytes a second.
  double mostDemand_ = 0;
  std::int64_t started_ = 0;
  /// A heap of the hosts that have outputs here.
  std::vector<Visit> waiting_;
  /// This round's hosts, their turns, and the outputs that end.
  std::vector<HostQueue*> visited_;
  std::vector<Turn> chosen_;
  std::vector<Output*> retired_;
  Batch batch_;
};

} // namespace slicecast
