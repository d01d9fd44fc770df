#include "storing/socket_splicer.h"
#include "support.h"

namespace slicecast {
namespace {

/// A pair of stream sockets that hold much less than the tests send.
struct Connection {
  static std::array<int, 2> open() {
    std::array<int, 2> ends{-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data());
    return ends;
  }

  void read() {
    Bytes piece(30'000);
    for (ssize_t size = 0; (size = recv(reader.number(), piece.data(), piece.size(), 0)) > 0;) {
      received.insert(received.end(), piece.begin(), piece.begin() + size);
    }
  }

  std::array<int, 2> ends = open();
  Descriptor writer{ends[0], "no socket"};
  Descriptor reader{ends[1], "no socket"};
  bool isSmall = writer.setOption(SOL_SOCKET, SO_SNDBUF, 20'000);
  Bytes received;
};

class Splicing : public testing::TestWithParam<bool> {};

TEST_P(Splicing, TwoFullSocketsEachGetTheirOwnBytesAndNoOthers) {
  const std::array sources{numbered(4000), numbered(4000, 77)};
  std::array<Connection, 2> connections;
  std::array<std::size_t, 2> sent{};
  SocketSplicer splicer;
  int shortSends = 0;
  while (sent[0] < sources[0].size() || sent[1] < sources[1].size()) {
    for (std::size_t n = 0; n < 2; ++n) {
      const std::string_view head = sent[n] == 0 ? "head" : "";
      const auto rest = std::span(sources[n]).subspan(sent[n]);
      const std::size_t taken = splicer.send(connections[n].writer.number(), {head, rest, GetParam(), false});
      sent[n] += taken - head.size();
      shortSends += taken < rest.size() ? 1 : 0;
      connections[n].read();
    }
  }
  EXPECT_GT(shortSends, 2);
  for (std::size_t n = 0; n < 2; ++n) {
    Bytes expected{'h', 'e', 'a', 'd'};
    expected.insert(expected.end(), sources[n].begin(), sources[n].end());
    EXPECT_TRUE(connections[n].received == expected);
  }
}

INSTANTIATE_TEST_SUITE_P(GivesPages, Splicing, testing::Bool());

} // namespace
} // namespace slicecast
