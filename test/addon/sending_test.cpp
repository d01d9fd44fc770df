#include "support.h"

namespace slicecast {
namespace {

class Sending : public testing::TestWithParam<Route> {};

TEST_P(Sending, EveryByteArrivesWhileRunsAreAddedAndCutAndSocketsChangePacer) {
  constexpr std::size_t kRunPackets = 21;
  constexpr std::size_t kRuns = 20;
  const auto engine = engineWith({{.longestBurst = 12ms, .index = 0}, {.longestBurst = 0ms, .index = 1}});
  const std::vector<Listener> listeners(4);
  std::vector<Engine::Id> ids;
  std::vector<Engine::Id> sockets;
  for (const Listener& listener : listeners) {
    ids.push_back(engine->open({.isSilent = true}, std::nullopt));
    sockets.push_back(engine->connect(ids.back(), connectionTo(listener.address, ids.size() % 2, GetParam())));
    push(engine->entry(ids.back()), {}, 0ms, kNever, kFiller);
    engine->start(ids.back());
  }
  for (std::size_t run = 0; run < kRuns; ++run) {
    for (const Engine::Id id : ids) {
      Engine::Entry& entry = engine->entry(id);
      const std::scoped_lock hold(entry.program.hold);
      const Ticks start = run * 5ms;
      entry.program.queue.dropAfter(static_cast<RunId>(2 * run + 1)).end = start;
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
    batch->list().refer(bytes);
  }
  Sender sender({});
  sender.send(batch->messages());
  EXPECT_EQ(open.read(2 * bytes.size()).size(), 2 * bytes.size());
  // The kernel may put its answer off, and the next send then meets it.
  sender.send(batch->messages().last(2));
  EXPECT_EQ(sender.takeIcmpError(closed.port()), ECONNREFUSED);
}

TEST(Sender, AZeroCopySendThatFailsOnceBuiltDoesNotMakeLaterOnesLookComplete) {
  Listener listener;
  const Bytes bytes = numbered(7);
  const auto batch = std::make_unique<Batch>();
  HeaderTemplate headerTemplate;
  // The kernel finds that this has too many segments only after it has built the packet.
  batch->open(nullptr, listener.address, headerTemplate, 4).datagrams = bytes.size() / 4;
  batch->list().refer(bytes);
  Sender sender({.local = {}, .zeroCopy = true});
  sender.send(batch->messages());
  EXPECT_NE(batch->messages().front().way, Message::Way::zeroCopy);
  EXPECT_EQ(sender.zeroCopySends(), 1);
  EXPECT_FALSE(sender.hasCompleted(sender.zeroCopySends() + 1));
}

TEST(Pacer, AnEngineMayGoWhileItsStreamsRun) {
  const Listener listener;
  auto engine = engineWith({{.longestBurst = 12ms}});
  for (int n = 0; n < 8; ++n) {
    const Engine::Id id = engine->open({}, Rtp{});
    engine->connect(id, connectionTo(listener.address));
    engine->start(id);
  }
  EXPECT_FALSE(listener.read(1).empty());
  engine.reset();
}

} // namespace
} // namespace slicecast
