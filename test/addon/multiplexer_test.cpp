#include "support.h"

namespace slicecast {
namespace {

constexpr double kCarrierRate = 10e6;

Engine::Id openCarrier(Engine& engine) {
  const Engine::Id carrier = engine.open({.padTo = kCarrierRate}, std::nullopt);
  push(engine.entry(carrier), {}, 0ms, kNever, kFiller);
  return carrier;
}

/// A programme whose packets, on `pid`, are all due within `lasts`.
Engine::Id join(Engine& engine, Engine::Id carrier, Pid pid, std::size_t packets, Ticks lasts, double guarantee) {
  const Engine::Id id = engine.open({.isMultiplexed = true}, std::nullopt);
  Patch patch;
  patch.rewrites = true;
  patch.pids = {{kVideo, pid}};
  engine.entry(id).patch = std::make_shared<const Patch>(patch);
  push(engine.entry(id), numbered(packets), 0ms, lasts, kRebase | kLast);
  engine.startIn(id, carrier, 0ms, std::array{pid});
  engine.guarantee(id, guarantee);
  return id;
}

std::vector<std::size_t> slotsOf(const Bytes& bytes, Pid pid) {
  std::vector<std::size_t> slots;
  for (std::size_t n = 0; n < bytes.size() / kPacketBytes; ++n) {
    if (pidOf(packetIn(bytes, n)) == pid) {
      slots.push_back(n);
    }
  }
  return slots;
}

TEST(Multiplexer, AProgrammeWithinItsGuaranteeIsNotHeldBackByOneThatFloods) {
  const auto engine = engineWith({{}});
  const Engine::Id carrier = openCarrier(*engine);
  join(*engine, carrier, 0x20, 5000, 1ms, 2e6);
  // Half of the carrier's slots.
  join(*engine, carrier, 0x21, 500, Ticks{static_cast<std::int64_t>(1000 * kTickBitsPerPacket / kCarrierRate)}, 5e6);
  const Bytes bytes = pull(*engine, carrier, 200ms);
  const auto slots = slotsOf(bytes, 0x21);
  ASSERT_EQ(slots.size(), 500);
  for (std::size_t n = 0; n < slots.size(); ++n) {
    EXPECT_LE(slots[n], 2 * n + 3);
  }
  EXPECT_TRUE(slotsOf(bytes, kNullPid).empty());
}

TEST(Multiplexer, ProgrammesJoinAndLeaveWhileAPacerSendsTheCarrier) {
  constexpr std::size_t kTurns = 12;
  constexpr std::size_t kPackets = 21;
  const Listener listener;
  const auto engine = engineWith({{.longestBurst = 4ms}});
  const Engine::Id carrier = openCarrier(*engine);
  engine->connect(carrier, connectionTo(listener.address));
  engine->start(carrier);
  Bytes bytes;
  for (std::size_t turn = 1; turn <= kTurns; ++turn) {
    const Engine::Id id = join(*engine, carrier, 0x20, kPackets, 8ms, 5e6);
    EXPECT_THROW(engine->free(carrier), std::logic_error);
    while (slotsOf(bytes, 0x20).size() < turn * kPackets) {
      const Bytes more = listener.read(1);
      ASSERT_FALSE(more.empty());
      bytes.insert(bytes.end(), more.begin(), more.end());
    }
    EXPECT_TRUE(engine->free(id));
  }
  stop(*engine, carrier);
  const auto slots = slotsOf(bytes, 0x20);
  for (std::size_t n = 1; n < slots.size(); ++n) {
    EXPECT_EQ(counterOf(packetIn(bytes, slots[n])), (counterOf(packetIn(bytes, slots[n - 1])) + 1) % 16);
  }
}

} // namespace
} // namespace slicecast
