#pragma once

#include <atomic>

namespace slicecast {

/// A value that one thread writes and any thread reads.
template <typename T> class Published {
public:
  Published() = default;
  explicit Published(T value) : value_(value) {}

  [[nodiscard]] T get() const { return value_.load(std::memory_order_acquire); }
  void set(T value) { value_.store(value, std::memory_order_release); }
  void add(T amount) { set(value_.load(std::memory_order_relaxed) + amount); }

private:
  std::atomic<T> value_{};
};

} // namespace slicecast
