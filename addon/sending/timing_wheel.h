#pragma once

#include "system/ticks.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

namespace slicecast {

/// Items by the tick in which they are due. One that is due past the last tick comes up early.
///
/// The lists run through one small array, not through the items, so that walking them misses no cache.
template <typename Item> class TimingWheel {
public:
  static constexpr std::int64_t kSlots = 128;

  /// Ticks begin at `origin`, which must not be in the future. It allocates nothing while it holds `room` or fewer.
  TimingWheel(Ticks tick, Ticks origin, std::size_t room) : tick_(tick), origin_(origin) {
    nodes_.reserve(room);
    slots_.fill(kNone);
  }

  void add(const Item& item, Ticks due) {
    const std::int64_t tick = std::clamp((due - origin_ + tick_ - Ticks{1}) / tick_, next_, next_ + kSlots - 1);
    if (free_ == kNone) {
      free_ = nodes_.size();
      nodes_.emplace_back();
    }
    const std::size_t node = std::exchange(free_, nodes_[free_].next);
    nodes_[node] = {item, std::exchange(slot(tick), node)};
    ++size_;
  }

  /// Moves every item whose tick has come to the end of `due`.
  void takeDue(Ticks now, std::vector<Item>& due) {
    const std::int64_t last = (now - origin_) / tick_;
    takeUpTo(last, due);
    next_ = std::max(next_, last + 1);
  }

  void takeAll(std::vector<Item>& items) { takeUpTo(next_ + kSlots, items); }

  /// The time of the first tick after `rest` by which an item is due; `kNever` if there is none.
  Ticks nextWake(Ticks rest) {
    if (size_ == 0) {
      return kNever;
    }
    std::int64_t tick = next_;
    while (slot(tick) == kNone) {
      ++tick;
    }
    return origin_ + std::max(tick, (rest - origin_) / tick_ + 1) * tick_;
  }

private:
  static constexpr std::size_t kNone = SIZE_MAX;
  struct Node {
    Item item{};
    std::size_t next = kNone;
  };

  std::size_t& slot(std::int64_t tick) { return slots_[static_cast<std::size_t>(tick % kSlots)]; }

  void takeUpTo(std::int64_t last, std::vector<Item>& items) {
    for (std::int64_t tick = next_; tick <= std::min(last, next_ + kSlots - 1); ++tick) {
      for (std::size_t node = std::exchange(slot(tick), kNone); node != kNone; --size_) {
        items.push_back(nodes_[node].item);
        const std::size_t following = std::exchange(nodes_[node].next, free_);
        free_ = std::exchange(node, following);
      }
    }
  }

  Ticks tick_;
  Ticks origin_;
  std::int64_t next_ = 0;
  std::size_t size_ = 0;
  std::size_t free_ = kNone;
  std::vector<Node> nodes_;
  std::array<std::size_t, kSlots> slots_{};
};

} // namespace slicecast
