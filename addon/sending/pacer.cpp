#include "sending/pacer.h"

#include <pthread.h>
#include <sys/prctl.h>

#include <string>
#include <system_error>

namespace slicecast {
namespace {

using namespace std::chrono_literals;

/// Later than this, catching up would flood the receiver, so the schedule moves instead.
constexpr Ticks kSlipAfter = 500ms;
/// Lateness up to this is the tick's own, and no reason for larger messages.
constexpr Ticks kCatchUpAfter = 4ms;
/// Every stream notices a stop within the first of these, and one with nothing to send notices a cut within the second.
constexpr Ticks kLongestSleep = 100ms;
constexpr Ticks kIdleSleep = 16ms;
constexpr int kRealtimePriority = 10;
/// How many streams ahead their state, their run and their packets are loaded.
constexpr std::size_t kStateAhead = 6;
constexpr std::size_t kRunAhead = 3;
constexpr std::size_t kPacketsAhead = 1;
/// A pacer that finds this many streams due at once wakes no more often than this.
constexpr std::size_t kBusyStreams = 16;
constexpr Ticks kBusyTick = 1ms;

/// Waking costs about as much as a few messages, so long bursts get long ticks.
Ticks tickFor(Ticks burst) { return std::clamp<Ticks>(burst / 3, 500us, 4ms); }

} // namespace

Pacer::Pacer(const Pace& pace)
    : burst_(pace.burst), tick_(tickFor(pace.burst)),
      wheel_(tick_, (monotonicNow() / tick_ - 1) * tick_ + tick_ * pace.index / pace.count, kMostStreams) {
  due_.reserve(kMostStreams);
  if (pace.fastPath) {
    fastPath_.emplace();
  }
  sem_init(&wake_, 0, 0);
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  pthread_setname_np(thread_.native_handle(), ("slicecast-p" + std::to_string(pace.index)).c_str());
  const sched_param priority{.sched_priority = kRealtimePriority};
  isRealtime_ = pthread_setschedparam(thread_.native_handle(), SCHED_FIFO, &priority) == 0;
  if (pace.cpu >= 0) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(pace.cpu, &cpus);
    if (const int error = pthread_setaffinity_np(thread_.native_handle(), sizeof cpus, &cpus); error != 0) {
      throw std::system_error(error, std::generic_category(), "cpus: cannot run on core " + std::to_string(pace.cpu));
    }
  }
}

Pacer::~Pacer() {
  thread_ = {};
  sem_destroy(&wake_);
}

void Pacer::add(Stream& stream) {
  stream.schedule.next = arrivals_.load(std::memory_order_relaxed);
  while (!arrivals_.compare_exchange_weak(stream.schedule.next, &stream, std::memory_order_release)) {
  }
  sem_post(&wake_);
}

void Pacer::handOver(const Handover& handover) {
  handover_.store(&handover);
  sem_post(&wake_);
  handover_.wait(&handover);
}

std::chrono::duration<double> Pacer::cpuTime() {
  clockid_t clock = 0;
  pthread_getcpuclockid(thread_.native_handle(), &clock);
  return readClock(clock);
}

void Pacer::run(const std::stop_token& stop) {
  prctl(PR_SET_TIMERSLACK, 1); // NOLINT(*-vararg): the system call's form
  const std::stop_callback wakeOnStop(stop, [this] { sem_post(&wake_); });
  while (!stop.stop_requested()) {
    const Ticks woken = now_ = monotonicNow();
    due_.clear();
    wheel_.takeDue(now_, due_);
    // Read first, so that every stream which was added before it is among the arrivals.
    const Handover* handover = handover_.load();
    takeArrivals();
    if (handover != nullptr) {
      passOn(*handover);
    }
    serveDue();
    sleepUntil(wheel_.nextWake(due_.size() >= kBusyStreams ? woken + kBusyTick - tick_ : woken));
  }
}

void Pacer::sleepUntil(Ticks time) {
  if (time >= kNever) {
    sem_wait(&wake_);
    return;
  }
  const auto micros = std::chrono::ceil<std::chrono::microseconds>(time).count();
  const timespec deadline{.tv_sec = micros / 1'000'000, .tv_nsec = micros % 1'000'000 * 1000};
  sem_clockwait(&wake_, CLOCK_MONOTONIC, &deadline);
}

void Pacer::takeArrivals() {
  for (Stream* next = arrivals_.exchange(nullptr, std::memory_order_acquire); next != nullptr;) {
    Stream& stream = *std::exchange(next, next->schedule.next);
    if (stream.schedule.epoch == Ticks::zero()) {
      stream.schedule.epoch = now_;
      // Steps of 5/13 visit every thirteenth of the burst, far apart.
      stream.schedule.firstBurst = burst_ * (arrived_++ * 5 % 13) / 12;
    }
    due_.push_back({stream.schedule.sender, &stream});
  }
}

void Pacer::passOn(const Handover& handover) {
  wheel_.takeAll(due_);
  std::erase_if(due_, [&](const Due& due) {
    const bool leaves = std::ranges::binary_search(handover.senders, due.sender);
    if (leaves) {
      handover.heir->add(*due.stream);
    }
    return leaves;
  });
  handover_.store(nullptr);
  handover_.notify_one();
}

void Pacer::serveDue() {
  std::ranges::sort(due_, std::less{}, &Due::sender);
  for (std::size_t ahead = 0; ahead < kStateAhead; ++ahead) {
    prefetch(ahead);
  }
  for (std::size_t first = 0, index = 0; index < due_.size(); ++index) {
    prefetch(index + kStateAhead);
    const auto [sender, stream] = due_[index];
    do {
      if (!batch_.hasRoom()) {
        flush(*sender);
      }
    } while (shape(*stream));
    if (index + 1 == due_.size() || due_[index + 1].sender != sender) {
      flush(*sender);
      for (; first <= index; ++first) {
        putBack(due_[first]);
      }
    }
  }
}

/// Between two bursts of a stream, megabytes pass through the caches. So its state, then its run and then its packets
/// are loaded while the streams before it are sent.
void Pacer::prefetch(std::size_t index) const {
  if (index < due_.size()) {
    due_[index].stream->prefetch();
  }
  if (const std::size_t nearer = index - kStateAhead + kRunAhead; nearer < due_.size()) {
    due_[nearer].stream->shaper.prefetchRun();
  }
  if (const std::size_t nearest = index - kStateAhead + kPacketsAhead; nearest < due_.size()) {
    due_[nearest].stream->shaper.prefetchPackets(burst_);
  }
}

void Pacer::putBack(const Due& due) {
  Stream& stream = *due.stream;
  stream.publish();
  if (stream.status.isStopped.get() && !stream.schedule.hasLoan) {
    stream.status.isRetired.set(true);
  } else {
    wheel_.add(due,
               std::min(stream.schedule.wakeAt, now_ + (stream.schedule.wakeAt < kNever ? kLongestSleep : kIdleSleep)));
  }
}

/// Shapes one burst if one is due, and sets when to come back. Returns whether that is at once.
bool Pacer::shape(Stream& stream) {
  Stream::Schedule& schedule = stream.schedule;
  const std::unique_lock hold(stream.hold, std::try_to_lock);
  if (!hold.owns_lock() || stream.status.isStopped.get()) {
    schedule.wakeAt = now_;
    return false;
  }
  Ticks due = stream.shaper.due();
  Ticks lateness = now_ - (schedule.epoch + due);
  if (lateness >= Ticks::zero() && now_ >= schedule.notBefore) {
    noteLateness(lateness);
    if (lateness > kSlipAfter) {
      stream.status.slippedTicks.add(lateness.count());
      schedule.epoch += std::exchange(lateness, Ticks::zero());
      counters_.slips.add(1);
    }
    // The horizon follows the stream's time, not the wall's, so that a delay does not line streams up in one tick.
    const bool isBehind = lateness > std::max(burst_, kCatchUpAfter);
    const Ticks burst = isBehind ? 2 * std::max(burst_, tick_) : schedule.firstBurst.value_or(burst_);
    schedule.firstBurst.reset();
    const Ticks next = stream.shapeBurst(batch_, due, due + burst, schedule.sender->segments());
    if (next < kNever) {
      schedule.notBefore = std::max(schedule.notBefore, now_ - std::max(tick_, kBusyTick)) + (next - due) / 2;
    }
    due = next;
  }
  stream.mark();
  schedule.wakeAt = std::max(schedule.epoch + due, schedule.notBefore);
  return schedule.wakeAt <= now_;
}

void Pacer::flush(Sender& sender) {
  const std::span<Message> messages = batch_.messages();
  const Ticks before = monotonicNow();
  if (fastPath_) {
    fastPath_->send(messages, sender, now_);
  } else {
    sender.send(messages);
  }
  now_ = monotonicNow();
  counters_.sendingTicks.add((now_ - before).count());
  for (const Message& message : messages) {
    message.stream->count(message);
    counters_.bytes.add(static_cast<std::int64_t>(message.sentBytes));
    counters_.datagrams.add(static_cast<std::int64_t>(message.sentDatagrams));
    counters_.droppedDatagrams.add(static_cast<std::int64_t>(message.datagrams - message.sentDatagrams));
    counters_.zeroCopyMessages.add(message.way == Message::Way::lent ? 1 : 0);
    counters_.fastPathMessages.add(message.way == Message::Way::fastPath ? 1 : 0);
  }
  counters_.messages.add(static_cast<std::int64_t>(messages.size()));
  batch_.clear();
}

void Pacer::noteLateness(Ticks lateness) {
  const auto micros = std::chrono::duration_cast<std::chrono::microseconds>(lateness).count();
  const auto* bound = std::ranges::find_if(kLatenessMicroseconds, [&](int most) { return micros <= most; });
  counters_.lateness[static_cast<std::size_t>(bound - kLatenessMicroseconds.begin())].add(1);
  counters_.latenessTicks.add(lateness.count());
}

} // namespace slicecast
