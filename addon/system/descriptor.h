// System: thin wrappers of the kernel and the CPU, which every other folder may use.
#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>

namespace slicecast {

/// Throws std::system_error, with `errno`, for a system call that was not `done`.
inline void require(bool done, const std::string& failure) {
  if (!done) {
    throw std::system_error(errno, std::generic_category(), failure);
  }
}

/// Owns a file descriptor.
class Descriptor {
public:
  /// Takes what the call that opens it returned, and throws if that failed.
  Descriptor(int number, const char* failure) : number_(number) { require(number >= 0, failure); }
  ~Descriptor() { ::close(number_); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  Descriptor(Descriptor&&) = delete;
  Descriptor& operator=(Descriptor&&) = delete;

  [[nodiscard]] int number() const { return number_; }

  template <typename Value>
  bool setOption(int level, int name, const Value& value) const { // NOLINT(*-nodiscard): some may fail
    return setsockopt(number_, level, name, &value, sizeof value) == 0;
  }

private:
  int number_;
};

} // namespace slicecast
