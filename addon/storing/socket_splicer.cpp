#include "storing/socket_splicer.h"

#include <fcntl.h>
#include <sys/uio.h>

namespace slicecast {
namespace {

/// One block.
constexpr int kPipeBytes = 256 << 10;

std::array<int, 2> openPipe() {
  std::array<int, 2> ends{-1, -1};
  require(pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) == 0, "cannot open a pipe");
  return ends;
}

std::size_t countOf(ssize_t result) { return result < 0 ? 0 : static_cast<std::size_t>(result); }

iovec partOf(const void* bytes, std::size_t size) {
  return {const_cast<void*>(bytes), size}; // NOLINT(*-const-cast): iovec has no const form
}

std::size_t copy(int socket, const SocketSplicer::Piece& piece) {
  std::array parts{partOf(piece.head.data(), piece.head.size()), partOf(piece.bytes.data(), piece.bytes.size())};
  msghdr header{};
  header.msg_iov = parts.data();
  header.msg_iovlen = parts.size();
  return countOf(sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL | (piece.hasMore ? MSG_MORE : 0)));
}

} // namespace

SocketSplicer::SocketSplicer() : SocketSplicer(openPipe()) {}

// NOLINTBEGIN(*-vararg): the system calls' form
SocketSplicer::SocketSplicer(std::array<int, 2> pipe)
    : readEnd_(pipe[0], "no pipe"), writeEnd_(pipe[1], "no pipe"),
      drain_(open("/dev/null", O_WRONLY | O_CLOEXEC), "cannot open /dev/null") {
  fcntl(writeEnd_.number(), F_SETPIPE_SZ, kPipeBytes);
}
// NOLINTEND(*-vararg)

std::size_t SocketSplicer::send(int socket, Piece piece) {
  if (!piece.givesPages) {
    return copy(socket, piece);
  }
  std::size_t taken = piece.head.empty() ? 0 : copy(socket, {.head = piece.head, .bytes = {}, .hasMore = true});
  for (bool hasRoom = taken == piece.head.size(); hasRoom && !piece.bytes.empty();) {
    const iovec rest = partOf(piece.bytes.data(), piece.bytes.size());
    const std::size_t piped = countOf(vmsplice(writeEnd_.number(), &rest, 1, SPLICE_F_NONBLOCK));
    if (piped == 0) {
      // Some container runtimes forbid the call.
      return taken + copy(socket, {.head = {}, .bytes = piece.bytes, .hasMore = piece.hasMore});
    }
    const std::size_t sent = give(socket, piped, piece.hasMore || piped < piece.bytes.size());
    taken += sent;
    piece.bytes = piece.bytes.subspan(sent);
    hasRoom = sent == piped;
  }
  return taken;
}

std::size_t SocketSplicer::give(int socket, std::size_t piped, bool hasMore) {
  const auto pass = [&](int to, std::size_t bytes, unsigned flags) {
    return countOf(splice(readEnd_.number(), nullptr, to, nullptr, bytes, SPLICE_F_NONBLOCK | flags));
  };
  const std::size_t sent = pass(socket, piped, hasMore ? SPLICE_F_MORE : 0);
  // What stayed in the pipe would reach the next socket.
  require(sent == piped || pass(drain_.number(), piped - sent, 0) == piped - sent, "cannot empty the pipe");
  return sent;
}

} // namespace slicecast
