// What the tests of the C++ core share.
#pragma once

#include "sending/engine.h"

#include <gtest/gtest.h>
#include <poll.h>

namespace slicecast {

using namespace std::chrono_literals;

inline constexpr Pid kVideo = 0x100;
using Bytes = std::vector<std::uint8_t>;

/// Video packets that count on from `first`, each filled with its own number.
inline Bytes numbered(std::size_t count, std::size_t first = 0) {
  Bytes bytes(count * kPacketBytes);
  for (std::size_t n = 0; n < count; ++n) {
    const Packet packet = std::span(bytes).subspan(n * kPacketBytes).first<kPacketBytes>();
    std::ranges::fill(packet, static_cast<std::uint8_t>(first + n));
    writeBigEndian(packet.first<4>(), 0x47000010 | (kVideo << 8));
    setCounter(packet, static_cast<unsigned>(first + n));
  }
  return bytes;
}

inline PacketView packetIn(const Bytes& bytes, std::size_t n) {
  return std::span(bytes).subspan(n * kPacketBytes).first<kPacketBytes>();
}

inline RunId push(Engine::Entry& entry, Bytes bytes, Ticks start, Ticks end, unsigned flags = 0) {
  entry.program.queue.reclaim(entry.program.status.firstRunInUse.get());
  return entry.program.queue.push([&](Run& run) {
    run.written = std::move(bytes);
    run.place(run.written, run.written.size() / kPacketBytes, start, end);
    run.flags = flags;
    run.patch = entry.patch;
  });
}

inline std::unique_ptr<Engine> engineWith(std::vector<Pace> paces) {
  return std::make_unique<Engine>(std::make_shared<Arena>(std::size_t{1} << 20), paces);
}

inline Bytes pull(Engine& engine, Engine::Id id, Ticks horizon) {
  Bytes bytes;
  engine.pull(id, horizon, SIZE_MAX, [&](const Message& message, Ticks) {
    bytes.resize(bytes.size() + message.bytes);
    gather(message, std::span(bytes).last(message.bytes));
  });
  return bytes;
}

/// A UDP socket on loopback.
struct Listener {
  explicit Listener(const char* host = "127.0.0.1") : address(host, 0) {
    socklen_t size = address.size();
    const int room = 4 << 20;
    setsockopt(socket.number(), SOL_SOCKET, SO_RCVBUF, &room, sizeof room);
    EXPECT_EQ(bind(socket.number(), address.as(), size), 0);
    getsockname(socket.number(), address.as(), &size);
  }

  /// Reads datagrams of at most 7 packets until there are `count` bytes, or none comes for long.
  [[nodiscard]] Bytes read(std::size_t count) const {
    Bytes bytes;
    pollfd readable{.fd = socket.number(), .events = POLLIN, .revents = 0};
    for (Bytes datagram(7 * kPacketBytes); bytes.size() < count && poll(&readable, 1, 20'000) == 1;) {
      const ssize_t size = recv(socket.number(), datagram.data(), datagram.size(), 0);
      bytes.insert(bytes.end(), datagram.begin(), datagram.begin() + size);
    }
    return bytes;
  }

  Descriptor socket{::socket(AF_INET, SOCK_DGRAM, 0), "cannot open a socket"};
  Address address;
};

inline void stop(Engine& engine, Engine::Id id) {
  while (!engine.free(id)) {
    std::this_thread::sleep_for(1ms);
  }
}

inline Engine::Connection connectionTo(const Address& to, std::size_t pacer = 0, const Route& route = {}) {
  return {.pacer = pacer, .host = "one", .group = "one", .route = route, .to = to, .booked = {}};
}

} // namespace slicecast
