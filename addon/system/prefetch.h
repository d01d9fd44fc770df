#pragma once

#include <cstddef>
#include <cstdint>

namespace slicecast {

inline void prefetchLine(const void* byte) {
  __builtin_prefetch(byte);
  // Without a side effect, GCC takes a function that only prefetches for pure, and drops its calls.
  asm volatile("");
}

/// Starts loading the cache lines of some bytes. They need not be valid.
inline void prefetchBytes(const void* first, std::size_t bytes) {
  constexpr std::uintptr_t kLine = 64;
  // NOLINTBEGIN(*-reinterpret-cast, performance-no-int-to-ptr): a line's address is no object's
  const auto start = reinterpret_cast<std::uintptr_t>(first);
  for (std::uintptr_t line = start & ~(kLine - 1); line < start + bytes; line += kLine) {
    prefetchLine(reinterpret_cast<const void*>(line));
  }
  // NOLINTEND(*-reinterpret-cast, performance-no-int-to-ptr)
}

} // namespace slicecast
