#include "support.h"

namespace slicecast {
namespace {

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
  EXPECT_EQ(engine->entry(id).program.status.state.get(), Shaper::State::starved);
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

} // namespace
} // namespace slicecast
