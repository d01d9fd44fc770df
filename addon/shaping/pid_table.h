#pragma once

#include "shaping/packet.h"

#include <array>

namespace slicecast {

/// The last timestamps that the output carried on one PID, in the stream's own time.
struct PidStamps {
  /// Between the last two decode times.
  Ticks step{};
  Ticks dts = -kNever;
  Ticks latestPts = -kNever;
};

/// What else the output last carried on one PID.
struct PidState {
  static constexpr Pid kUnused = 0xffff;

  Pid pid = kUnused;
  std::uint8_t counter = 0;
  /// Added to the source's counter, so that a packet which the source lost stays visibly lost.
  std::uint8_t shift = 0;
  /// Its place among the stamps, from 1; zero while it has none.
  std::uint8_t stamps = 0;
  /// A packet with this PID has left, so `counter` is true.
  bool isNumbered = false;
  /// The next packet sets `shift` anew.
  bool rebases = false;
  bool owesDiscontinuity : 1 = false;
  /// Whether the open PES has a decode time.
  bool isStamped : 1 = false;

  void noteCounter(PacketView packet) {
    counter = static_cast<std::uint8_t>(counterOf(packet));
    isNumbered = true;
  }

  /// The PID's last packet was another stream's, with this counter.
  void continueFrom(std::uint8_t last) {
    counter = last;
    isNumbered = rebases = true;
  }
};

/// The state of a stream's PIDs, in fixed space.
class PidTable {
public:
  static constexpr std::size_t kMostPids = 256;
  static constexpr std::size_t kMostStampedPids = 48;

  /// Past `kMostPids`, a PID gets a fresh state every time, and so keeps the source's counters.
  PidState& operator[](Pid pid) {
    PidState& likely = states_[homeOf(pid)];
    return likely.pid == pid ? likely : findOrAdd(pid);
  }

  /// Past `kMostStampedPids`, PIDs share stamps that nobody reads.
  PidStamps& stampsOf(PidState& state) {
    if (state.stamps == 0 && stampedPids_ < kMostStampedPids && &state != &overflow_) {
      state.stamps = ++stampedPids_;
    }
    return stamps_[state.stamps];
  }

  [[nodiscard]] const void* stampsAddress(const PidState& state) const { return &stamps_[state.stamps]; }

  template <typename Visit> void forEach(Visit visit) {
    for (PidState& state : states_) {
      if (state.pid != PidState::kUnused) {
        visit(state);
      }
    }
  }

private:
  /// Muxers like round PIDs, such as 0x100 and 0x1000, so the high bits count too.
  static std::size_t homeOf(Pid pid) { return (pid + (pid >> 8U) * 9U) % kMostPids; }

  PidState& findOrAdd(Pid pid) {
    for (std::size_t probe = 0; probe < kMostPids; ++probe) {
      PidState& state = states_[(homeOf(pid) + probe) % kMostPids];
      if (state.pid == pid || state.pid == PidState::kUnused) {
        state.pid = pid;
        return state;
      }
    }
    return overflow_ = {};
  }

  std::array<PidState, kMostPids> states_{};
  std::array<PidStamps, kMostStampedPids + 1> stamps_{};
  std::uint8_t stampedPids_ = 0;
  PidState overflow_;
};

} // namespace slicecast
