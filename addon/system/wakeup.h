#pragma once

#include "system/ticks.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

namespace slicecast {

/// Lets one thread sleep until a monotonic time, and others wake it without a lock. It is a bare futex, since musl and
/// glibc before 2.30 have no semaphore that waits on that clock.
class Wakeup {
public:
  void post() {
    if (isPosted_.exchange(1) == 0) {
      futex(FUTEX_WAKE_PRIVATE, 1, nullptr);
    }
  }

  /// Returns at once if there was a `post` since the last wait.
  void waitUntil(Ticks time) {
    const auto micros = std::chrono::ceil<std::chrono::microseconds>(time).count();
    const timespec deadline{.tv_sec = micros / 1'000'000, .tv_nsec = micros % 1'000'000 * 1000};
    futex(FUTEX_WAIT_BITSET_PRIVATE, 0, time < kNever ? &deadline : nullptr);
    isPosted_.exchange(0);
  }

private:
  void futex(int operation, std::uint32_t value, const timespec* deadline) {
    // NOLINTNEXTLINE(*-vararg): the system call's form
    syscall(SYS_futex, &isPosted_, operation, value, deadline, nullptr, FUTEX_BITSET_MATCH_ANY);
  }

  std::atomic<std::uint32_t> isPosted_{0};
};

} // namespace slicecast
