#pragma once

#include "packet.h"

#include <array>

namespace slicecast {

/// What the output last carried on one PID. Times are the stream's own.
struct PidState {
  static constexpr Pid kUnused = 0xffff;

  Pid pid = kUnused;
  std::uint8_t counter = 0;
  /// Added to the source's counter, so that a packet which the source lost stays visibly lost.
  std::uint8_t shift = 0;
  /// A packet with this PID has left, so `counter` is true.
  bool isNumbered = false;
  /// The next packet sets `shift` anew.
  bool rebases = false;
  bool owesDiscontinuity = false;
  /// Whether the open PES has a decode time.
  bool isStamped = false;
  /// Between the last two decode times.
  Ticks step{};
  Ticks dts = -kNever;
  Ticks latestPts = -kNever;

  void noteCounter(PacketView packet) {
    counter = static_cast<std::uint8_t>(counterOf(packet));
    isNumbered = true;
  }
};

/// The state of a stream's PIDs, in fixed space.
class PidTable {
public:
  static constexpr std::size_t kMostPids = 256;

  /// Past `kMostPids`, a PID gets a fresh state every time, and so keeps the source's counters.
  PidState& operator[](Pid pid) {
    for (std::size_t probe = 0; probe < kMostPids; ++probe) {
      PidState& state = states_[(pid + probe) % kMostPids];
      if (state.pid == pid) {
        return state;
      }
      if (state.pid == PidState::kUnused) {
        state.pid = pid;
        used_[count_++] = static_cast<std::uint8_t>((pid + probe) % kMostPids);
        return state;
      }
    }
    return overflow_ = {};
  }

  template <typename Visit> void forEach(Visit visit) {
    for (std::size_t n = 0; n < count_; ++n) {
      visit(states_[used_[n]]);
    }
  }

private:
  std::array<PidState, kMostPids> states_{};
  std::array<std::uint8_t, kMostPids> used_{};
  std::size_t count_ = 0;
  PidState overflow_;
};

} // namespace slicecast
