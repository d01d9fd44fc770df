#pragma once

#include "system/descriptor.h"

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace slicecast {

/// Puts bytes on a non-blocking stream socket that another owns. Errors are left for the owner's next write to find.
class SocketSplicer {
public:
  struct Piece {
    /// Goes first, always as a copy.
    std::string_view head;
    std::span<const std::uint8_t> bytes;
    /// The socket gets the very pages, through a pipe. The kernel never says when it is through with those: a reader on
    /// this machine takes them long after it has acknowledged them. So they need `Arena::renew` before another write.
    bool givesPages = false;
    /// More follows at once, so a short last segment waits.
    bool hasMore = false;
  };

  /// Throws std::system_error if there is no pipe to be had.
  SocketSplicer();

  /// Returns how many bytes the socket had room for, the head's included.
  std::size_t send(int socket, Piece piece);

private:
  explicit SocketSplicer(std::array<int, 2> pipe);
  std::size_t give(int socket, std::size_t piped, bool hasMore);

  Descriptor readEnd_;
  Descriptor writeEnd_;
  Descriptor drain_;
};

} // namespace slicecast
