// These need root: each makes two network namespaces, joined by a veth pair, that end with it.
#include "support.h"

#include <fcntl.h>
#include <sched.h>

namespace slicecast {
namespace {

Descriptor ownNamespace() { return {open("/proc/thread-self/ns/net", O_RDONLY), "cannot open the namespace"}; }
void shell(const std::string& script) { require(std::system(script.c_str()) == 0, script); }

/// Runs `test` in a sender's namespace, with a listener in the other.
template <typename Test> void onLink(Test test) {
  std::jthread([&] {
    ASSERT_EQ(unshare(CLONE_NEWNET), 0);
    const Descriptor sender = ownNamespace();
    ASSERT_EQ(unshare(CLONE_NEWNET), 0);
    shell("ip link add lan address 02:00:00:00:00:02 type veth peer name lan netns /proc/self/fd/" +
          std::to_string(sender.number()) + " && ip address add 10.77.0.2/24 dev lan && ip link set lan up");
    const Listener listener("10.77.0.2");
    ASSERT_EQ(setns(sender.number(), CLONE_NEWNET), 0);
    shell("ip address add 10.77.0.1/24 dev lan && ip link set lan up && "
          "ip neighbour add 10.77.0.2 lladdr 02:00:00:00:00:02 dev lan && "
          "until ip link show lan | grep -q 'state UP'; do sleep 0.02; done");
    test(listener);
  }).join();
}

TEST(FastPath, EveryByteArrivesInSingleDatagramsAndInBursts) {
  onLink([](const Listener& listener) {
    for (const Ticks burst : {0ms, 12ms}) {
      const auto engine = engineWith({{.longestBurst = burst, .fastPath = true}});
      const Engine::Id id = engine->open({}, std::nullopt);
      engine->connect(id, connectionTo(listener.address));
      const Bytes whole = numbered(350);
      push(engine->entry(id), whole, 0ms, 100ms, kLast);
      engine->start(id);
      EXPECT_TRUE(listener.read(whole.size()) == whole);
      stop(*engine, id);
      EXPECT_GT(engine->pacers()[0]->counters().fastPathMessages.get(), 0);
    }
  });
}

TEST(FastPath, TheLastStreamOfASocketStopsThoughItsZeroCopySendCompletesLater) {
  onLink([](const Listener& listener) {
    // Past its first 1,600 bytes, the link holds each datagram for 100 ms.
    shell("tc qdisc add dev lan root tbf rate 100kbit burst 1600 limit 100k");
    const auto engine = engineWith({{.longestBurst = 1s, .fastPath = true}});
    const Engine::Id id = engine->open({}, std::nullopt);
    engine->connect(id, connectionTo(listener.address, 0, {.local = {}, .zeroCopy = true}));
    engine->entry(id).output.schedule.epoch = monotonicNow();
    engine->entry(id).output.schedule.burstUntil = {};
    const Bytes whole = numbered(21);
    push(engine->entry(id), whole, 0ms, 3ms, kLast);
    engine->start(id);
    EXPECT_TRUE(listener.read(whole.size()) == whole);
    for (int tries = 0; tries < 10'000 && !engine->free(id); ++tries) {
      std::this_thread::sleep_for(1ms);
    }
    EXPECT_EQ(engine->pacers()[0]->counters().zeroCopyMessages.get(), 1);
    EXPECT_THROW(engine->entry(id), std::out_of_range);
  });
}

} // namespace
} // namespace slicecast
