#pragma once

#include "sending/sender.h"

#include <chrono>

namespace slicecast {

struct Ceiling {
  std::int64_t bytes = 0;
  std::chrono::duration<double> cpuTime{};
};

/// Sends one small buffer to `to` as fast as the kernel takes it, with no pacing and no shaping, on this thread.
Ceiling measureCeiling(const Route& route, Address to, bool onFastPath, std::size_t datagramsPerMessage,
                       std::chrono::duration<double> length);

} // namespace slicecast
