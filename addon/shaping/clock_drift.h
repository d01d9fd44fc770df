#pragma once

#include "system/ticks.h"

#include <utility>

namespace slicecast {

/// Lets a programme's time run with another clock, such as a live source's. By its time `t` it has gained
/// `offset + slope * t` on whatever paces it.
class ClockDrift {
public:
  void set(Ticks offset, double slope) {
    offset_ = offset;
    slope_ = slope;
  }

  /// What it has gained since the last call. Its time zero must move that much earlier.
  Ticks take(Ticks time) {
    const Ticks gained = offset_ + Ticks{static_cast<std::int64_t>(slope_ * static_cast<double>(time.count()))};
    return gained - std::exchange(taken_, gained);
  }

private:
  Ticks offset_{};
  double slope_ = 0;
  Ticks taken_{};
};

} // namespace slicecast
