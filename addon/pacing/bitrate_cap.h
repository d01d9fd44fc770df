// A network's maxBitrate, and each output's claim to it. All rates and sizes are as on the wire.
#pragma once

#include "system/ticks.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <vector>

namespace slicecast {

/// A token bucket that all pacers share. In any second it passes at most `bitrate` and `depthBytes` more.
class BitrateCap {
public:
  BitrateCap(double bitrate, double depthBytes) { setRate(bitrate, depthBytes); }

  /// The pacers may be taking from it meanwhile.
  void setRate(double bitrate, double depthBytes) {
    bitrate_.store(bitrate, std::memory_order_relaxed);
    depth_.store(timeFor(depthBytes, bitrate).count(), std::memory_order_relaxed);
  }

  /// Bytes beyond an output's booking leave most of the bucket to those within theirs.
  bool take(double bytes, Ticks now, bool isBooked) {
    const Ticks cost = costOf(bytes);
    const Ticks whole{depth_.load(std::memory_order_relaxed)};
    const Ticks depth = std::max(cost, isBooked ? whole : whole / 4);
    Ticks::rep fullAt = fullAt_.load(std::memory_order_relaxed);
    for (Ticks next; (next = std::max(Ticks{fullAt}, now) + cost) <= now + depth;) {
      if (fullAt_.compare_exchange_weak(fullAt, next.count(), std::memory_order_relaxed)) {
        return true;
      }
    }
    return false;
  }

  void giveBack(double bytes) { fullAt_.fetch_sub(costOf(bytes).count(), std::memory_order_relaxed); }

  /// Rounded up, so that the rate is never exceeded.
  static Ticks timeFor(double bytes, double bitrate) {
    return std::chrono::ceil<Ticks>(std::chrono::duration<double>{bytes * 8 / bitrate});
  }

private:
  [[nodiscard]] Ticks costOf(double bytes) const { return timeFor(bytes, bitrate_.load(std::memory_order_relaxed)); }

  std::atomic<double> bitrate_{1};
  std::atomic<Ticks::rep> depth_{0};
  std::atomic<Ticks::rep> fullAt_{0};
};

/// What admission booked for an output.
struct BookedRate {
  double bitrate = 1;
  /// What each datagram takes on the wire beside its UDP payload.
  std::size_t overheadBytes = 0;
  /// Of the networks that hold its destination. Their bookings add up to no more than their rates.
  std::vector<std::shared_ptr<BitrateCap>> caps;
};

/// Passes an output's datagrams through its caps. Its booked rate goes first, and more only where others leave room.
class Policer {
public:
  Policer() = default;
  Policer(BookedRate booked, std::size_t datagramBytes)
      : booked_(std::move(booked)), wireBytes_(static_cast<double>(datagramBytes + booked_.overheadBytes)),
        interval_(BitrateCap::timeFor(wireBytes_, booked_.bitrate)) {}

  [[nodiscard]] bool hasCaps() const { return !booked_.caps.empty(); }
  /// Between two datagrams at the booked rate.
  [[nodiscard]] Ticks interval() const { return interval_; }

  /// Whether a datagram that is due at the monotonic time `due` may leave `now`. If so, it is counted.
  bool admits(Ticks now, Ticks due) {
    if (!hasCaps()) {
      return true;
    }
    const bool isBooked = bookedUntil_ <= std::max(now, due);
    const auto refuses = [&](const auto& cap) { return !cap->take(wireBytes_, now, isBooked); };
    if (const auto full = std::ranges::find_if(booked_.caps, refuses); full != booked_.caps.end()) {
      std::for_each(booked_.caps.begin(), full, [&](const auto& cap) { cap->giveBack(wireBytes_); });
      return false;
    }
    if (isBooked) {
      bookedUntil_ = std::max(bookedUntil_, now - kLongestCredit) + interval_;
    }
    return true;
  }

private:
  /// An output that is served this late still has its whole booking.
  static constexpr Ticks kLongestCredit = std::chrono::milliseconds{8};

  BookedRate booked_;
  double wireBytes_ = 0;
  Ticks interval_{1};
  Ticks bookedUntil_{};
};

} // namespace slicecast
