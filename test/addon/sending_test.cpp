#include "sending/engine.h"

#include <gtest/gtest.h>
#include <poll.h>

#include <numeric>

namespace slicecast {
namespace {

using namespace std::chrono_literals;

constexpr Pid kVideo = 0x100;
using Bytes = std::vector<std::uint8_t>;

/// Video packets that count on from `first`, each filled with its own number.
Bytes numbered(std::size_t count, std::size_t first = 0) {
  Bytes bytes(count * kPacketBytes);
  for (std::size_t n = 0; n < count; ++n) {
    const Packet packet = std::span(bytes).subspan(n * kPacketBytes).first<kPacketBytes>();
    std::ranges::fill(packet, static_cast<std::uint8_t>(first + n));
    writeBigEndian(packet.first<4>(), 0x47000010 | (kVideo << 8));
    setCounter(packet, static_cast<unsigned>(first + n));
  }
  return bytes;
}

PacketView packetIn(const Bytes& bytes, std::size_t n) {
  return std::span(bytes).subspan(n * kPacketBytes).first<kPacketBytes>();
}

RunId push(Engine::Entry& entry, Bytes bytes, Ticks start, Ticks end, unsigned flags = 0) {
  entry.stream.queue.reclaim(entry.stream.status.firstRunInUse.get());
  return entry.stream.queue.push([&](Run& run) {
    run.written = std::move(bytes);
    run.place(run.written, run.written.size() / kPacketBytes, start, end);
    run.flags = flags;
    run.patch = entry.patch;
  });
}

std::unique_ptr<Engine> engineWith(std::vector<Pace> paces) {
  return std::make_unique<Engine>(std::make_shared<Arena>(std::size_t{1} << 20), paces);
}

Bytes pull(Engine& engine, Engine::Id id, Ticks horizon) {
  Bytes bytes;
  engine.pull(id, horizon, SIZE_MAX, [&](const Message& message, Ticks) {
    bytes.resize(bytes.size() + message.bytes);
    gather(message, std::span(bytes).last(message.bytes));
  });
  return bytes;
}

/// A UDP socket on loopback.
struct Listener {
  Listener() {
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
  Address address{"127.0.0.1", 0};
};

void stop(Engine& engine, Engine::Id id) {
  while (!engine.free(id)) {
    std::this_thread::sleep_for(1ms);
  }
}

TEST(Packet, ClockFieldsWrap) {
  Bytes bytes(kPacketBytes);
  const Packet packet = std::span(bytes).first<kPacketBytes>();
  writeEmpty(packet, kVideo);
  setPcr(packet, kWrap + Ticks{299});
  EXPECT_EQ(pcrOf(packet), Ticks{299});
  setPcr(packet, Ticks{-1});
  EXPECT_EQ(pcrOf(packet), kWrap - Ticks{1});
  const Ticks before = stampAt(packet, 20);
  shiftStamp(packet, 20, Stamp{5});
  EXPECT_EQ(stampAt(packet, 20), wrapped(before + Stamp{5}));
  removePcr(packet);
  EXPECT_FALSE(hasPcr(packet));
}

TEST(Shaper, CountersRunOnOverAJoinButALossStaysVisible) {
  const auto engine = engineWith({});
  const Engine::Id id = engine->open({}, std::nullopt);
  Engine::Entry& entry = engine->entry(id);
  push(entry, numbered(3), 0ms, 3ms);
  Patch patch;
  patch.rewrites = true;
  entry.patch = std::make_shared<const Patch>(patch);
  push(entry, numbered(2, 9), 3ms, 5ms, kRebase);
  push(entry, numbered(2, 12), 5ms, 7ms, kLast);
  const Bytes sent = pull(*engine, id, 1s);
  std::vector<unsigned> counters;
  for (std::size_t n = 0; n < sent.size() / kPacketBytes; ++n) {
    counters.push_back(counterOf(packetIn(sent, n)));
  }
  EXPECT_EQ(counters, (std::vector<unsigned>{0, 1, 2, 3, 4, 6, 7}));
}

TEST(Shaper, OnceStarvedItTakesNoLateRun) {
  const auto engine = engineWith({});
  const Engine::Id id = engine->open({}, std::nullopt);
  push(engine->entry(id), numbered(10), 0ms, 10ms);
  EXPECT_EQ(pidOf(packetIn(pull(*engine, id, 100ms), 7)), kNullPid);
  push(engine->entry(id), numbered(10, 10), 10ms, 20ms);
  EXPECT_EQ(pidOf(packetIn(pull(*engine, id, 200ms), 0)), kNullPid);
  EXPECT_EQ(engine->entry(id).stream.status.state.get(), Shaper::State::starved);
}

TEST(Shaper, RandomBytesAreRewrittenWithinTheirPackets) {
  const auto engine = engineWith({});
  const Engine::Id id = engine->open({}, std::nullopt);
  Patch patch;
  patch.rewrites = true;
  patch.hasOtherClocks = false;
  engine->entry(id).patch = std::make_shared<const Patch>(patch);
  Bytes noise(20'000 * kPacketBytes);
  std::uint32_t state = 1;
  // Mostly zeros and ones, so that start codes turn up.
  std::ranges::generate(noise, [&] {
    return static_cast<std::uint8_t>(((state = state * 1664525 + 1013904223) >> 30) < 2 ? (state >> 29) & 1
                                                                                        : state >> 16);
  });
  push(engine->entry(id), noise, 0s, 10s, kLast);
  EXPECT_EQ(pull(*engine, id, 20s).size(), noise.size());
}

class Sending : public testing::TestWithParam<Route> {};

TEST_P(Sending, EveryByteArrivesWhileRunsAreAddedAndCutAndSocketsChangePacer) {
  constexpr std::size_t kRunPackets = 21;
  constexpr std::size_t kRuns = 20;
  const auto engine = engineWith({{.burst = 12ms, .index = 0, .count = 2}, {.burst = 0ms, .index = 1, .count = 2}});
  const std::array<Listener, 4> listeners;
  std::vector<Engine::Id> ids;
  std::vector<Engine::Id> sockets;
  for (const Listener& listener : listeners) {
    ids.push_back(engine->open({.isSilent = true}, std::nullopt));
    sockets.push_back(engine->connect(ids.back(), ids.size() % 2, "loopback", GetParam(), listener.address));
    push(engine->entry(ids.back()), {}, 0ms, kNever, kFiller);
    engine->start(ids.back());
  }
  for (std::size_t run = 0; run < kRuns; ++run) {
    for (const Engine::Id id : ids) {
      Engine::Entry& entry = engine->entry(id);
      const std::scoped_lock hold(entry.stream.hold);
      const Ticks start = run * 5ms;
      entry.stream.queue.dropAfter(static_cast<RunId>(2 * run + 1)).end = start;
      push(entry, numbered(kRunPackets, run * kRunPackets), start, start + 5ms);
      push(entry, {}, start + 5ms, kNever, kFiller);
    }
    std::this_thread::sleep_for(3ms);
    engine->move(std::span(sockets).first(1), 1 - run % 2, run % 2);
  }
  const Bytes whole = numbered(kRuns * kRunPackets);
  for (std::size_t n = 0; n < ids.size(); ++n) {
    EXPECT_TRUE(listeners[n].read(whole.size()) == whole);
    stop(*engine, ids[n]);
  }
  EXPECT_EQ(engine->pacers()[0]->counters().bytes.get() + engine->pacers()[1]->counters().bytes.get(),
            4 * whole.size());
}

INSTANTIATE_TEST_SUITE_P(Routes, Sending,
                         testing::Values(Route{}, Route{.local = {}, .segments = false},
                                         Route{.local = {}, .zeroCopy = true}));

TEST(Sender, AClosedPortIsHeardOfInTheMiddleOfABatch) {
  Listener open;
  Address closed = Listener().address;
  const Bytes bytes = numbered(1);
  const auto batch = std::make_unique<Batch>();
  HeaderTemplate headerTemplate;
  for (Address* to : {&closed, &open.address, &open.address}) {
    batch->open(nullptr, *to, headerTemplate, bytes.size()).datagrams = 1;
    batch->refer(bytes);
  }
  Sender sender({});
  sender.send(batch->messages());
  EXPECT_EQ(open.read(2 * bytes.size()).size(), 2 * bytes.size());
  // The kernel may put its answer off, and the next send then meets it.
  sender.send(batch->messages().last(2));
  EXPECT_EQ(sender.takeComplaint(closed.port()), ECONNREFUSED);
}

TEST(Pacer, AnEngineMayGoWhileItsStreamsRun) {
  const Listener listener;
  auto engine = engineWith({{.burst = 12ms}});
  for (int n = 0; n < 8; ++n) {
    const Engine::Id id = engine->open({}, Rtp{});
    engine->connect(id, 0, "loopback", {}, listener.address);
    engine->start(id);
  }
  EXPECT_FALSE(listener.read(1).empty());
  engine.reset();
}

TEST(TimingWheel, ItemsComeUpInTheFirstTickAtOrAfterTheirTime) {
  TimingWheel<int> wheel(2ms, 0ms, 8);
  wheel.add(1, 3ms);
  wheel.add(2, 4ms);
  wheel.add(3, 1h);
  std::vector<int> due;
  EXPECT_EQ(wheel.nextWake(0ms), 4ms);
  EXPECT_EQ(wheel.nextWake(5ms), 6ms);
  wheel.takeDue(3ms, due);
  EXPECT_TRUE(due.empty());
  wheel.takeDue(4ms, due);
  EXPECT_EQ(std::accumulate(due.begin(), due.end(), 0), 3);
  wheel.takeDue(10s, due);
  EXPECT_EQ(due.back(), 3);
  EXPECT_EQ(wheel.nextWake(10s), kNever);
}

} // namespace
} // namespace slicecast
