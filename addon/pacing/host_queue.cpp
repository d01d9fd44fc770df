#include "pacing/host_queue.h"

#include <utility>

namespace slicecast {
namespace {

using namespace std::chrono_literals;

/// In bytes a second. A host with few streams catches up by this much at least.
constexpr double kLeastHeadroom = 1e6;
/// So few bytes may always leave together, since to part them would only add jitter.
constexpr double kLeastBurstBytes = 8 << 10;
/// After a stall, so many bytes may leave together, or what the host takes in this time if that is more.
constexpr double kMostBurstBytes = 64 << 10;
constexpr Ticks kMostBurstTime = 700us;
/// Two rounds that follow each other at once may together send this many times as much.
constexpr double kTwoRounds = 1.15;
constexpr Ticks kReviewEvery = 250ms;
constexpr Ticks kHarmlessLag = 5ms;

double countOf(Ticks time) { return static_cast<double>(time.count()); }

} // namespace

void HostQueue::join() {
  if (outputs_++ == 0) {
    busyQueues_->fetch_add(1, std::memory_order_relaxed);
  }
}

void HostQueue::leave() {
  if (--outputs_ == 0) {
    busyQueues_->fetch_sub(1, std::memory_order_relaxed);
  }
}

void HostQueue::push(const Turn& turn) {
  turns_.push_back(turn);
  std::ranges::push_heap(turns_, kEarliestFirst);
}

double HostQueue::bytesPerTick() const {
  const auto demand = static_cast<double>(demand_);
  return (demand + std::max(demand * headroom_, kLeastHeadroom)) / Ticks::period::den;
}

double HostQueue::mostBurstBytes() const {
  return std::max(kMostBurstBytes / sharers(), chosenRate_ * countOf(kMostBurstTime));
}

void HostQueue::choose(Ticks now, Ticks window, std::vector<Turn>& chosen) {
  chosenRate_ = bytesPerTick();
  const double depth = std::max(kLeastBurstBytes, std::min(chosenRate_ * countOf(window), mostBurstBytes()));
  credit_ = chosenCredit_ = std::min(depth, chosenRate_ * countOf(now - emptyAt_));

  const auto isDue = [&] { return !turns_.empty() && turns_.front().due <= now; };
  for (expected_ = 0; expected_ < credit_ && isDue(); turns_.pop_back()) {
    std::ranges::pop_heap(turns_, kEarliestFirst);
    const Turn& turn = turns_.back();
    if (turn.notBefore > now) {
      skipped_.push_back(turn);
    } else {
      chosen.push_back(turn);
      expected_ += static_cast<double>(turn.bytes);
    }
  }
  review(now, isDue() ? now - turns_.front().due : Ticks::zero());
}

Ticks HostQueue::finish(Ticks now, Ticks sentAt) {
  for (; !skipped_.empty(); skipped_.pop_back()) {
    push(skipped_.back());
  }
  // The last burst of a stream that has just gone quiet must not be paid for at the rate of those that remain.
  emptyAt_ = now - Ticks{static_cast<Ticks::rep>(credit_ / std::max(chosenRate_, bytesPerTick()))};
  // A stall in the middle of a round holds its bytes back, and they then leave together with those of the next.
  const double left = kTwoRounds * mostBurstBytes() - std::min(chosenCredit_, chosenCredit_ - credit_);
  const Ticks stall = sentAt - now - std::exchange(lastRoundTook_, sentAt - now);
  emptyAt_ = std::max(emptyAt_, now + stall - Ticks{static_cast<Ticks::rep>(left / chosenRate_)});
  return turns_.empty() ? kNever : std::max(turns_.front().due, emptyAt_);
}

/// A pacer that is stalled again and again would never catch up on the usual headroom. That breaks the picture for
/// certain, and a faster pace only might, so the headroom doubles for as long as the lag does not shrink.
void HostQueue::review(Ticks now, Ticks lag) {
  leastLag_ = std::min(leastLag_, lag);
  if (now < reviewAt_) {
    return;
  }
  if (leastLag_ <= kHarmlessLag) {
    headroom_ = std::max(kHeadroom, headroom_ / 2);
  } else if (reviewedLag_ > kHarmlessLag && leastLag_ >= reviewedLag_) {
    headroom_ = std::min(1.0, headroom_ * 2);
  }
  reviewedLag_ = std::exchange(leastLag_, kNever);
  reviewAt_ = now + kReviewEvery;
}

} // namespace slicecast
