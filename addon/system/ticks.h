#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>
#include <limits>

namespace slicecast {

/// Time on the 27 MHz clock of a transport stream. A stream's own time starts at zero and never wraps.
using Ticks = std::chrono::duration<std::int64_t, std::ratio<1, 27'000'000>>;
/// The 90 kHz clock of PTS, DTS and RTP.
using Stamp = std::chrono::duration<std::int64_t, std::ratio<1, 90'000>>;

/// Later than any stream's time, with room left to add to it.
inline constexpr Ticks kNever{std::numeric_limits<std::int64_t>::max() / 4};
inline constexpr Ticks kWrap = Stamp{std::int64_t{1} << 33};

constexpr Ticks wrapped(Ticks time) {
  const Ticks rest = time % kWrap;
  return rest < Ticks::zero() ? rest + kWrap : rest;
}

/// The signed step between two readings of the wrapping clock, by the shorter way round.
constexpr Ticks stepBetween(Ticks from, Ticks to) { return wrapped(to - from + kWrap / 2) - kWrap / 2; }

inline std::chrono::nanoseconds readClock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
}

inline Ticks monotonicNow() { return std::chrono::floor<std::chrono::microseconds>(readClock(CLOCK_MONOTONIC)); }

} // namespace slicecast
