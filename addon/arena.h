#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <thread>

namespace slicecast {

/// One reservation of memory that holds all media. Which block holds what is decided in TypeScript.
class Arena {
public:
  /// Throws std::system_error if the address space cannot be had.
  explicit Arena(std::size_t bytes);
  ~Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  Arena(Arena&&) = delete;
  Arena& operator=(Arena&&) = delete;

  [[nodiscard]] std::span<std::uint8_t> bytes() const { return bytes_; }

  /// Gives the pages back. They stay mapped, so a view that is still held reads zeros.
  void release();

private:
  std::span<std::uint8_t> mapping_;
  std::span<std::uint8_t> bytes_;
  std::jthread faulter_;
};

} // namespace slicecast
