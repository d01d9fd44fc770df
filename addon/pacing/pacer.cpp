#include "pacing/pacer.h"

#include <pthread.h>
#include <sys/prctl.h>

#include <string>
#include <system_error>

namespace slicecast {
namespace {

constexpr int kRealtimePriority = 10;

} // namespace

Pacer::Pacer(const Pace& pace)
    : scheduler_(static_cast<std::size_t>(pace.index), pace.longestBurst, std::bind_front(&Pacer::transmit, this)) {
  if (pace.fastPath) {
    fastPath_.emplace();
  }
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

void Pacer::add(Output& output) {
  output.schedule.next = arrivals_.load(std::memory_order_relaxed);
  while (!arrivals_.compare_exchange_weak(output.schedule.next, &output, std::memory_order_release)) {
  }
  wakeup_.post();
}

void Pacer::handOver(const Handover& handover) {
  handover_.store(&handover);
  wakeup_.post();
  handover_.wait(&handover);
}

std::chrono::duration<double> Pacer::cpuTime() {
  clockid_t clock = 0;
  pthread_getcpuclockid(thread_.native_handle(), &clock);
  return readClock(clock);
}

void Pacer::run(const std::stop_token& stop) {
  prctl(PR_SET_TIMERSLACK, 1); // NOLINT(*-vararg): the system call's form
  const std::stop_callback wakeOnStop(stop, [this] { wakeup_.post(); });
  while (!stop.stop_requested()) {
    // Read first, so that every output which was added before it is among the arrivals.
    const Handover* handover = handover_.load();
    Output* next = arrivals_.exchange(nullptr, std::memory_order_acquire);
    const Ticks now = monotonicNow();
    while (next != nullptr) {
      scheduler_.add(*std::exchange(next, next->schedule.next), now);
    }
    if (handover != nullptr) {
      scheduler_.remove(handover->senders, [&](Output& output) { handover->heir->add(output); });
      handover_.store(nullptr);
      handover_.notify_one();
    }
    wakeup_.waitUntil(scheduler_.serve(now));
  }
}

Ticks Pacer::transmit(std::span<Message> messages, Sender& sender) {
  const Ticks before = monotonicNow();
  if (fastPath_) {
    fastPath_->send(messages, sender, before);
  } else {
    sender.send(messages);
  }
  const Ticks after = monotonicNow();
  counters_.sendingTicks.add((after - before).count());
  for (const Message& message : messages) {
    counters_.bytes.add(static_cast<std::int64_t>(message.sentBytes));
    counters_.datagrams.add(static_cast<std::int64_t>(message.sentDatagrams));
    counters_.droppedDatagrams.add(static_cast<std::int64_t>(message.datagrams - message.sentDatagrams));
    counters_.zeroCopyMessages.add(message.way == Message::Way::zeroCopy ? 1 : 0);
    counters_.fastPathMessages.add(message.way == Message::Way::fastPath ? 1 : 0);
  }
  counters_.messages.add(static_cast<std::int64_t>(messages.size()));
  return after;
}

} // namespace slicecast
