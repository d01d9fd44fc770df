// Storing: the memory that holds all media, and the way from it to a TCP socket.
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

  /// Throws std::out_of_range unless these bytes are all inside.
  [[nodiscard]] std::span<std::uint8_t> part(std::size_t address, std::size_t bytes) const;

  /// Takes whole pages out of the huge page that they may be in, so that whoever keeps one of them does not keep all of
  /// that. Returns whether they can be renewed.
  [[nodiscard]] static bool isolate(std::span<std::uint8_t> pages);
  /// Puts new pages, of zeros, in their place. Whoever still refers to the old ones keeps those as they are.
  static void renew(std::span<std::uint8_t> pages);

  /// Gives the pages back. They stay mapped, so a view that is still held reads zeros.
  void release();

private:
  std::span<std::uint8_t> mapping_;
  std::span<std::uint8_t> bytes_;
  std::jthread faulter_;
};

} // namespace slicecast
