// The scheduler in made-up time: nothing here depends on the machine's speed.
#include "support.h"

#include <deque>
#include <map>
#include <random>

namespace slicecast {
namespace {

constexpr double kBitrate = 3.75e6;
constexpr double kDatagramBytes = 7 * kPacketBytes;
constexpr std::size_t kOverheadBytes = 66;
constexpr double kOnWire = (kDatagramBytes + kOverheadBytes) / kDatagramBytes;
constexpr Ticks kStart = 100s;

double secondsOf(Ticks time) { return std::chrono::duration<double>(time).count(); }

/// Streams on one scheduler, and a record of what it sends.
class Simulation {
public:
  struct Sent {
    Ticks at;
    const Output* output;
    std::size_t datagrams;
  };

  explicit Simulation(Ticks burst) { scheduler->setBurst(burst); }

  /// Starts a stream of `bitrate` that lasts for 10 s.
  Output& start(double bitrate = kBitrate, int host = 0, double booked = 0, std::shared_ptr<BitrateCap> cap = {}) {
    static const Bytes packets = numbered(700);
    Engine::Entry& entry = entries_.emplace_back(Shape{}, fec ? std::optional<Rtp>({.ssrc = random_()}) : std::nullopt);
    if (fec) {
      entry.output.protect(*fec);
    }
    const auto length = std::chrono::round<Ticks>(std::chrono::duration<double>(packets.size() * 8.0 / bitrate));
    for (Ticks at{}; at < 10s; at += length) {
      entry.program.queue.push([&](Run& run) {
        run.place(packets, 700, at, at + length);
        run.patch = entry.patch;
      });
    }
    BookedRate rate{.bitrate = (booked > 0 ? booked : bitrate) * kOnWire, .overheadBytes = kOverheadBytes, .caps = {}};
    if (cap) {
      rate.caps.push_back(std::move(cap));
    }
    entry.output.connect(sender_, hosts_.try_emplace(host, 1).first->second, {}, rate);
    scheduler->add(entry.output, now);
    wakeAt_ = now;
    return entry.output;
  }

  void startMany(int streams, int hosts = 1) {
    for (int n = 0; n < streams; ++n) {
      start(kBitrate, n % hosts);
    }
  }

  void run(Ticks length) {
    const Ticks end = now + length;
    while (wakeAt_ < end) {
      now = std::max(now, wakeAt_);
      wakeAt_ = scheduler->serve(now);
    }
    now = end;
  }

  void stall(Ticks length) { now += length; }

  /// The longest queue since `from` at any host's port, in bytes, if all that one round sends arrives at once.
  [[nodiscard]] double longestQueue(double portSpeed = 1e9, Ticks from = {}) const {
    std::map<const Host*, double> freeAt;
    double longest = 0;
    for (const auto& [at, output, datagrams] : sent) {
      double& free = freeAt[&output->host()];
      free = std::max(free, secondsOf(at)) + datagrams * (kDatagramBytes + 42) * 8 / portSpeed;
      longest = at < from ? 0 : std::max(longest, (free - secondsOf(at)) * portSpeed / 8);
    }
    return longest;
  }

  /// On the wire.
  [[nodiscard]] double mostBitsIn(Ticks window, const Output* only = nullptr) const {
    const auto countOf = [&](const Sent& one) { return only == nullptr || one.output == only ? one.datagrams : 0; };
    std::size_t most = 0;
    for (std::size_t first = 0, last = 0, datagrams = 0; last < sent.size(); ++last) {
      for (datagrams += countOf(sent[last]); sent[last].at - sent[first].at > window; ++first) {
        datagrams -= countOf(sent[first]);
      }
      most = std::max(most, datagrams);
    }
    return most * kDatagramBytes * kOnWire * 8;
  }

  [[nodiscard]] Ticks latenessOf(Output& output) const { return now - output.schedule.epoch - output.due(); }

  [[nodiscard]] Ticks mostLateness() {
    Ticks most = -kNever;
    for (Engine::Entry& entry : entries_) {
      most = std::max(most, latenessOf(entry.output));
    }
    return most;
  }

  [[nodiscard]] Ticks longestGap() const {
    std::map<const Output*, Ticks> last;
    Ticks longest{};
    for (const auto& [at, output, datagrams] : sent) {
      longest = std::max(longest, at - std::exchange(last.try_emplace(output, at).first->second, at));
    }
    return longest;
  }

  /// For the streams that start from now on.
  std::optional<FecMatrix> fec;
  Ticks now = kStart;
  /// The next send is held up for this long.
  Ticks stallInRound{};
  std::vector<Sent> sent;
  std::unique_ptr<Scheduler> scheduler = std::make_unique<Scheduler>(0, 12ms, [this](auto messages, Sender&) {
    now += std::exchange(stallInRound, {});
    for (Message& message : messages) {
      message.noteSent(Message::Way::copied);
      sent.push_back({now, message.output, message.datagrams});
    }
    return now;
  });

private:
  std::linear_congruential_engine<std::uint32_t, 48271, 0, 2147483647> random_;
  Ticks wakeAt_ = kNever;
  Sender sender_{Route{}};
  std::map<int, Host> hosts_;
  std::deque<Engine::Entry> entries_;
};

TEST(Scheduler, ALoneStreamLeavesOnTime) {
  Simulation simulation(0ms);
  simulation.start();
  simulation.run(1s);
  ASSERT_EQ(simulation.sent.size(), 357);
  for (std::size_t n = 0; n < simulation.sent.size(); ++n) {
    EXPECT_NEAR(secondsOf(simulation.sent[n].at - kStart), n * kDatagramBytes * 8 / kBitrate, 1e-5);
  }
}

TEST(Scheduler, StreamsThatStartAtOneInstantAreSpreadOut) {
  Simulation singly(0ms);
  singly.startMany(230);
  singly.run(300ms);
  EXPECT_LT(singly.longestQueue(), 32 << 10);
  EXPECT_LT(singly.mostLateness(), 3ms);

  Simulation inBursts(12ms);
  inBursts.startMany(600, 3);
  inBursts.run(300ms);
  EXPECT_LT(inBursts.longestQueue(), 64 << 10);
  EXPECT_LT(inBursts.mostLateness(), 6ms);
}

TEST(Scheduler, NoPortSpeedIsAssumed) {
  Simulation simulation(12ms);
  for (int n = 0; n < 70; ++n) {
    simulation.start(100e6);
  }
  simulation.run(150ms);
  EXPECT_LT(simulation.mostLateness(), 5ms);
  EXPECT_LT(simulation.longestQueue(10e9), 300 << 10);
}

TEST(Scheduler, BytesThatAStallHeldBackCountAgainstTheNextRound) {
  Simulation simulation(0ms);
  simulation.startMany(230);
  simulation.run(100ms);
  simulation.stall(5ms);
  simulation.stallInRound = 5ms;
  simulation.run(200ms);
  EXPECT_LT(simulation.longestQueue(), 100 << 10);
}

TEST(Scheduler, AHostCatchesUpNoFasterThanAFullPortTakes) {
  for (const Ticks burst : {0ms, 12ms}) {
    Simulation simulation(burst);
    simulation.startMany(230);
    simulation.run(100ms);
    simulation.stall(100ms);
    simulation.run(500ms);
    EXPECT_GT(simulation.mostLateness(), 50ms);
    simulation.run(1200ms);
    EXPECT_LT(simulation.mostLateness(), 14ms);
    EXPECT_LT(simulation.longestQueue(), 100 << 10);
    EXPECT_EQ(simulation.scheduler->counters().slips.get(), 0);
  }
}

TEST(Scheduler, AFastStreamAmongSlowOnesCatchesUpWithThem) {
  Simulation simulation(0ms);
  simulation.startMany(50);
  simulation.start(200e6);
  simulation.run(50ms);
  simulation.stall(50ms);
  simulation.run(200ms);
  EXPECT_LT(simulation.mostLateness(), 45ms);
}

TEST(Scheduler, OneLateStreamCatchesUpAtTwiceItsRateAtMost) {
  Simulation simulation(0ms);
  simulation.startMany(100);
  Output& late = simulation.start();
  simulation.run(50ms);
  {
    std::unique_lock<std::mutex> hold = late.tryHold();
    simulation.run(200ms);
  }
  simulation.run(250ms);
  EXPECT_LT(simulation.latenessOf(late), 3ms);
  EXPECT_LT(simulation.mostBitsIn(50ms, &late), 2.2 * kBitrate * kOnWire * 0.05);
}

TEST(Scheduler, APacerThatIsStalledAgainAndAgainStillKeepsUp) {
  Simulation simulation(0ms);
  simulation.startMany(100);
  for (int n = 0; n < 100; ++n) {
    simulation.run(28ms);
    simulation.stall(12ms);
  }
  EXPECT_EQ(simulation.scheduler->counters().slips.get(), 0);
  EXPECT_LT(simulation.mostLateness(), 200ms);
}

TEST(Scheduler, AfterALongStallSchedulesSlipAndNothingIsSkipped) {
  Simulation simulation(0ms);
  simulation.startMany(199);
  Output& output = simulation.start();
  simulation.run(100ms);
  simulation.stall(2s);
  simulation.run(100ms);
  EXPECT_EQ(simulation.scheduler->counters().slips.get(), 200);
  EXPECT_NEAR(secondsOf(Ticks{output.status.slippedTicks.get()}), 2, 0.006);
  EXPECT_NEAR(output.status.sentBytes.get(), 0.2 * kBitrate / 8, 3 * kDatagramBytes);
  EXPECT_LT(simulation.mostLateness(), 3ms);
  EXPECT_LT(simulation.longestQueue(), 100 << 10);
}

TEST(Scheduler, BurstsChangeLengthWithNoGapAndNoPileUp) {
  Simulation simulation(0ms);
  simulation.startMany(200);
  simulation.run(50ms);
  for (const auto& [burst, datagrams] : {std::pair{12ms, 5}, std::pair{0ms, 1}}) {
    simulation.scheduler->setBurst(burst);
    simulation.run(280ms);
    const auto last = std::span(simulation.sent).last(200);
    EXPECT_EQ(std::ranges::count(last, datagrams, &Simulation::Sent::datagrams), 200);
  }
  // Five datagrams last for 14 ms.
  EXPECT_LT(simulation.longestGap(), 17ms);
  EXPECT_LT(simulation.longestQueue(), 64 << 10);
}

TEST(Scheduler, TheParityOfStreamsThatStartTogetherIsSpreadOutToo) {
  for (const Ticks burst : {0ms, 12ms}) {
    Simulation simulation(burst);
    simulation.fec = {10, 10};
    simulation.startMany(185);
    simulation.run(700ms);
    EXPECT_LT(simulation.longestQueue(), 80 << 10);
    // Bursts end where a pair of rows does, so these all fall due together, and the last waits for one burst's time.
    EXPECT_LT(simulation.mostLateness(), 4ms + burst);
    EXPECT_LT(simulation.longestGap(), 6ms + 2 * burst);
  }
}

std::shared_ptr<BitrateCap> capOf(double maxBitrate) {
  return std::make_shared<BitrateCap>(maxBitrate * 0.99, maxBitrate * 0.01 / 8);
}

TEST(Scheduler, ACapHoldsInEverySecondAndDelaysOnlyTheStreamAboveItsBooking) {
  for (const Ticks burst : {0ms, 12ms}) {
    Simulation simulation(burst);
    const auto cap = capOf(20e6);
    std::vector<Output*> within;
    for (int n = 0; n < 4; ++n) {
      within.push_back(&simulation.start(kBitrate, n % 2, 0, cap));
    }
    Output& above = simulation.start(30e6, 0, kBitrate, cap);
    simulation.run(9s);
    EXPECT_LE(simulation.mostBitsIn(1s), 20e6);
    for (Output* output : within) {
      EXPECT_LT(simulation.latenessOf(*output), 4ms + burst);
      EXPECT_EQ(output->status.capDelays.get(), 0);
    }
    EXPECT_GT(above.status.capDelays.get(), 0);
    EXPECT_GT(above.status.sentBytes.get(), 8.95 * kBitrate / 8);
    EXPECT_EQ(simulation.scheduler->counters().slips.get(), 0);
  }
}

TEST(Scheduler, ACapHoldsWhileAFullNetworkCatchesUp) {
  Simulation simulation(12ms);
  const auto cap = capOf(100e6);
  for (int n = 0; n < 25; ++n) {
    simulation.start(kBitrate, n % 5, 0, cap);
  }
  simulation.run(500ms);
  simulation.stall(200ms);
  simulation.run(4s);
  EXPECT_LE(simulation.mostBitsIn(1s), 100e6);
  EXPECT_LT(simulation.mostLateness(), 210ms);
}

TEST(Scheduler, AStreamAboveItsBookingUsesWhatTheCapHasSpare) {
  Simulation simulation(0ms);
  Output& output = simulation.start(15e6, 0, 1e6, capOf(20e6));
  simulation.run(1s);
  EXPECT_LT(simulation.latenessOf(output), 1ms);
  EXPECT_EQ(output.status.capDelays.get(), 0);
}

} // namespace
} // namespace slicecast
