#include "pacing/scheduler.h"

namespace slicecast {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

/// Later than this, the receiver has run dry long ago, so the schedule moves instead of catching up.
constexpr Ticks kSlipAfter = 500ms;
/// Every output notices a stop within the first of these, and one with nothing to send notices a cut within the second.
constexpr Ticks kLongestSleep = 100ms;
constexpr Ticks kIdleSleep = 16ms;
/// Outputs take up a new burst length one by one over this time. All at once, they would fall due together afterwards.
constexpr Ticks kBurstChange = 250ms;
/// An output that a cap has refused asks again this soon, and says so once it is this late.
constexpr Ticks kCapRetry = 1ms;
constexpr Ticks kCapDelay = 40ms;

/// What the busiest host gets in one round: little while there is CPU for single datagrams, and more as bursts grow.
constexpr double kLeastRoundBytes = 24 << 10;
constexpr double kMostRoundBytes = 46 << 10;
constexpr Ticks kBurstForMostBytes = 12ms;
/// Waking costs about as much as a few messages, so long bursts get long ticks, and so does a round of many outputs.
constexpr Ticks kShortestTick = 250us;
constexpr Ticks kQuietTick = 500us;
constexpr Ticks kBusyTick = 1ms;
constexpr Ticks kLongestTick = 4ms;
constexpr std::size_t kBusyOutputs = 16;

/// How many turns ahead their output, their programme, their run and their packets are loaded.
constexpr std::size_t kOutputAhead = 7;
constexpr std::size_t kProgramAhead = 5;
constexpr std::size_t kRunAhead = 3;
constexpr std::size_t kPacketsAhead = 1;

/// Steps of the golden ratio scatter any run of numbers evenly over a time.
Ticks scattered(std::int64_t number, Ticks time) { return time * (number * 633 % 1024) / 1024; }

} // namespace

Scheduler::Scheduler(std::size_t index, Ticks longestBurst, Transmit transmit)
    : index_(index), longestBurst_(longestBurst), transmit_(std::move(transmit)), burst_(longestBurst.count()) {
  waiting_.reserve(kMostOutputs);
  visited_.reserve(kMostOutputs);
  chosen_.reserve(kMostOutputs);
  retired_.reserve(kMostOutputs);
}

void Scheduler::add(Output& output, Ticks now) {
  Output::Schedule& schedule = output.schedule;
  if (schedule.epoch == Ticks::zero()) {
    schedule.epoch = schedule.agreedEpoch.value_or(now);
    schedule.burst = Ticks{burst_.get()};
    schedule.firstBurst = scattered(started_, schedule.burst);
    schedule.burstUntil = now + scattered(started_++, kBurstChange);
  }
  HostQueue& queue = queueOf(output);
  auto visit = queue.isEmpty() ? waiting_.insert(waiting_.end(), {now, &queue})
                               : std::ranges::find(waiting_, &queue, &Visit::queue);
  visit->due = std::min(visit->due, now);
  std::push_heap(waiting_.begin(), visit + 1, kEarliestFirst);
  queue.join();
  queue.push({.due = now, .output = &output, .sender = output.sender()});
}

void Scheduler::remove(std::span<Sender* const> senders, const std::function<void(Output&)>& take) {
  chosen_.clear();
  for (const Visit& visit : waiting_) {
    visit.queue->takeIf([&](const Turn& turn) { return std::ranges::binary_search(senders, turn.sender); }, chosen_);
  }
  for (const Turn& turn : chosen_) {
    leave(*turn.output);
    take(*turn.output);
  }
  std::erase_if(waiting_, [](const Visit& visit) { return visit.queue->isEmpty(); });
  std::ranges::make_heap(waiting_, kEarliestFirst);
}

Ticks Scheduler::serve(Ticks now) {
  now_ = now;
  choose(now);
  serveChosen();
  mostDemand_ *= 0.9;
  for (HostQueue* queue : visited_) {
    mostDemand_ = std::max(mostDemand_, queue->hostDemand());
    if (const Ticks due = queue->finish(now, now_); !queue->isEmpty()) {
      waiting_.push_back({due, queue});
      std::ranges::push_heap(waiting_, kEarliestFirst);
    }
  }
  // Last, since JavaScript may then free the output, and with it its host.
  for (; !retired_.empty(); retired_.pop_back()) {
    retired_.back()->status.isRetired.set(true);
  }
  tick_ = nextTick();
  // A round that a new output caused puts off no other.
  tickEnd_ =
      now < tickEnd_ ? std::min(tickEnd_, now + tick_) : std::max(std::min(wakeAt_, now) + tick_, now + tick_ / 2);
  wakeAt_ = waiting_.empty() ? kNever : std::max(waiting_.front().due, tickEnd_);
  return wakeAt_;
}

Ticks Scheduler::nextTick() const {
  const Ticks burst{burst_.get()};
  const double share = std::min(1.0, Seconds(burst) / kBurstForMostBytes);
  const Seconds forBusiest{(kLeastRoundBytes + share * (kMostRoundBytes - kLeastRoundBytes)) / (mostDemand_ + 1)};
  const Ticks longest = std::clamp(burst / 3, chosen_.size() >= kBusyOutputs ? kBusyTick : kQuietTick,
                                   now_ < cappedUntil_ ? kCapRetry : kLongestTick);
  return std::clamp(std::chrono::floor<Ticks>(forBusiest), kShortestTick, longest);
}

void Scheduler::choose(Ticks now) {
  visited_.clear();
  chosen_.clear();
  for (; !waiting_.empty() && waiting_.front().due <= now; waiting_.pop_back()) {
    std::ranges::pop_heap(waiting_, kEarliestFirst);
    visited_.push_back(waiting_.back().queue);
  }
  // In the same order in every round, so that each host's turns are evenly apart.
  std::ranges::sort(visited_);
  const Ticks window = tick_ + std::max(now - wakeAt_, Ticks::zero());
  for (HostQueue* queue : visited_) {
    const auto first = std::ssize(chosen_);
    queue->choose(now, window, chosen_);
    const auto hasOtherSender = [](const Turn& one, const Turn& next) { return one.sender != next.sender; };
    if (const std::span turns(chosen_.begin() + first, chosen_.end());
        std::ranges::adjacent_find(turns, hasOtherSender) != turns.end()) {
      std::ranges::sort(turns, std::less{}, &Turn::sender);
    }
  }
}

void Scheduler::serveChosen() {
  for (std::size_t step = 0; step < kOutputAhead; ++step) {
    prefetch(step);
  }
  for (std::size_t first = 0, index = 0; index < chosen_.size(); ++index) {
    prefetch(index + kOutputAhead);
    serveTurn(chosen_[index]);
    if (index + 1 == chosen_.size() || chosen_[index + 1].sender != chosen_[index].sender) {
      flush(*chosen_[index].sender);
      for (; first <= index; ++first) {
        putBack(chosen_[first]);
      }
    }
  }
}

/// Between two bursts of an output, megabytes pass through the caches. So what it reads is loaded, a pointer at a time,
/// while the outputs before it are sent.
void Scheduler::prefetch(std::size_t step) const {
  const auto load = [&](std::size_t ahead, auto part) {
    if (const std::size_t index = step + ahead - kOutputAhead; index < chosen_.size()) {
      (chosen_[index].output->*part)();
    }
  };
  load(kOutputAhead, &Output::prefetch);
  load(kProgramAhead, &Output::prefetchProgram);
  load(kRunAhead, &Output::prefetchRun);
  load(kPacketsAhead, &Output::prefetchPackets);
}

/// Adds the bursts that are due and that the host has room for, and makes `turn` the output's next.
void Scheduler::serveTurn(Turn& turn) {
  Output& output = *turn.output;
  Output::Schedule& schedule = output.schedule;
  HostQueue& queue = queueOf(output);
  queue.begin(turn);
  const auto hold = output.tryHold();
  if (!hold.owns_lock() || output.status.isStopped.get()) {
    turn.due = now_;
    return;
  }

  output.followDrift();
  Output::Burst last{.meanBytes = turn.bytes, .next = output.due()};
  const auto isDue = [&] { return schedule.epoch + last.next <= now_ && schedule.notBefore <= now_; };
  for (std::int64_t sent = 0; isDue() && !last.isCapped && queue.allows(turn, sent); sent += last.bytes) {
    if (!batch_.hasRoom()) {
      flush(*turn.sender);
    }
    last = addBurst(output, last.next);
    queue.spend(last.bytes);
  }
  output.mark();

  if (last.next >= kNever) {
    setDemand(output, 0);
  } else if (schedule.demand == 0) {
    setDemand(output, output.bookedDemand());
  }
  const Ticks due = last.isCapped ? now_ + kCapRetry : schedule.epoch + last.next;
  turn.due = std::min(due, now_ + (last.next < kNever ? kLongestSleep : kIdleSleep));
  turn.notBefore = std::min(schedule.notBefore, now_ + kLongestSleep);
  turn.bytes =
      turn.due < due
          ? 0
          : std::max({last.meanBytes, output.datagramBytes(), schedule.demand * tick_.count() / Ticks::period::den});
}

Output::Burst Scheduler::addBurst(Output& output, Ticks due) {
  Output::Schedule& schedule = output.schedule;
  const Ticks lateness = now_ - (schedule.epoch + due);
  if (lateness > kSlipAfter) {
    output.status.slippedTicks.add(lateness.count());
    schedule.epoch += lateness;
  }
  // The horizon follows the output's time, not the wall's, so that a delay does not line outputs up.
  const Output::Burst burst = output.addBurst(batch_, due, due + burstOf(output), now_);
  if (burst.meanBytes > 0 && burst.next < kNever) {
    setDemand(output, Output::demandOf(burst.meanBytes, burst.next - due));
    schedule.notBefore = std::max(schedule.notBefore, now_ - std::max(tick_, kBusyTick)) + (burst.next - due) / 2;
  }
  if (burst.isCapped) {
    cappedUntil_ = now_ + kCapDelay;
  }
  if (burst.isCapped && lateness > kCapDelay && schedule.demand > output.bookedDemand() * 33 / 32) {
    output.status.capDelays.add(1);
    schedule.isCapped = true;
  } else if (lateness < kCapRetry + tick_) {
    schedule.isCapped = false;
  }
  if (burst.bytes > 0 && !schedule.isCapped) {
    noteLateness(lateness);
  }
  return burst;
}

Ticks Scheduler::burstOf(Output& output) {
  Output::Schedule& schedule = output.schedule;
  if (now_ >= schedule.burstUntil) {
    schedule.burst = queueOf(output).isFallingBehind() ? longestBurst_ : Ticks{burst_.get()};
    schedule.burstUntil = now_ + kBurstChange - (now_ - schedule.burstUntil) % kBurstChange;
  }
  return std::exchange(schedule.firstBurst, std::nullopt).value_or(schedule.burst);
}

void Scheduler::noteLateness(Ticks lateness) {
  const auto micros = std::chrono::duration_cast<std::chrono::microseconds>(lateness).count();
  const auto* bound = std::ranges::find_if(kLatenessMicroseconds, [&](int most) { return micros <= most; });
  counters_.lateness[static_cast<std::size_t>(bound - kLatenessMicroseconds.begin())].add(1);
  counters_.latenessTicks.add(lateness.count());
  counters_.slips.add(lateness > kSlipAfter ? 1 : 0);
}

void Scheduler::setDemand(Output& output, std::int64_t demand) const {
  queueOf(output).addDemand(demand - std::exchange(output.schedule.demand, demand));
}

void Scheduler::flush(Sender& sender) {
  now_ = transmit_(batch_.messages(), sender);
  for (const Message& message : batch_.messages()) {
    message.output->count(message);
  }
  batch_.clear();
}

void Scheduler::putBack(const Turn& turn) {
  Output& output = *turn.output;
  output.publish();
  if (output.status.isStopped.get() && !output.awaitsCompletion()) {
    leave(output);
    retired_.push_back(&output);
  } else {
    queueOf(output).push(turn);
  }
}

void Scheduler::leave(Output& output) const {
  setDemand(output, 0);
  queueOf(output).leave();
}

} // namespace slicecast
