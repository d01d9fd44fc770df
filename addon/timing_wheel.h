#pragma once

#include "stream.h"

#include <algorithm>
#include <array>
#include <utility>

namespace slicecast {

/// Streams by the tick in which they are next served. A stream that is due past the last tick comes up early, and is
/// put back.
class TimingWheel {
public:
  static constexpr std::int64_t kSlots = 128;

  /// Ticks begin at `origin`, which must not be in the future.
  TimingWheel(Ticks tick, Ticks origin) : tick_(tick), origin_(origin) {}

  void add(Stream& stream, Ticks wakeAt) {
    const std::int64_t tick = std::clamp((wakeAt - origin_ + tick_ - Ticks{1}) / tick_, next_, next_ + kSlots - 1);
    stream.schedule.next = std::exchange(slot(tick), &stream);
    ++size_;
  }

  /// Hands every stream whose tick has come to `visit`, which must not add any.
  template <typename Visit> void takeDue(Ticks now, Visit visit) {
    const std::int64_t last = (now - origin_) / tick_;
    for (std::int64_t tick = next_; tick <= std::min(last, next_ + kSlots - 1); ++tick) {
      for (Stream* stream = std::exchange(slot(tick), nullptr); stream != nullptr; --size_) {
        visit(*std::exchange(stream, stream->schedule.next));
      }
    }
    next_ = std::max(next_, last + 1);
  }

  /// The time of the first tick that holds a stream; `kNever` if none does.
  Ticks nextWake() {
    if (size_ == 0) {
      return kNever;
    }
    std::int64_t tick = next_;
    while (slot(tick) == nullptr) {
      ++tick;
    }
    return origin_ + tick * tick_;
  }

private:
  Stream*& slot(std::int64_t tick) { return slots_[static_cast<std::size_t>(tick % kSlots)]; }

  Ticks tick_;
  Ticks origin_;
  std::int64_t next_ = 0;
  std::size_t size_ = 0;
  std::array<Stream*, kSlots> slots_{};
};

} // namespace slicecast
