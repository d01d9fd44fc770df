#pragma once

#include "shaping/packet.h"

#include <atomic>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

namespace slicecast {

/// How the packets of a run are changed on their way out, and what may be put between them.
struct Patch {
  /// False sends the packets as they are, straight from where they lie.
  bool rewrites = false;
  /// Added to every PCR, PTS and DTS.
  Ticks offset{};
  /// What the output's PCR reads at the stream's time zero.
  Ticks clock{};
  /// The output PID that carries that clock.
  Pid pcrPid = kNullPid;
  /// Other programmes have clocks of their own. Otherwise a PCR on any other PID is taken out.
  bool hasOtherClocks = true;
  /// Source PID to output PID. Packets that are mapped to the null PID are left out.
  std::vector<std::pair<Pid, Pid>> pids;
  /// Packets on a PID that `pids` does not list are left out too. Null packets stay only if it lists theirs.
  bool dropsUnlisted = false;
  /// The source has a constant rate. Its null packets and those that are left out keep their places, and what is added
  /// takes those places for as long as it can wait for one.
  bool keepsRate = false;
  /// The packets of the PAT and the PMT.
  std::vector<std::uint8_t> tables;
};

/// Run flags. addon.ts repeats their values.
inline constexpr unsigned kRebase = 1;        ///< Each PID's counter goes on from where the output left it.
inline constexpr unsigned kRenumber = 2;      ///< Counters are written afresh for every packet.
inline constexpr unsigned kRetime = 4;        ///< PCRs are written afresh, from the time of sending.
inline constexpr unsigned kAddPcrs = 8;       ///< PCRs are added where they are too far apart.
inline constexpr unsigned kRepeatTables = 16; ///< The patch's tables are repeated.
inline constexpr unsigned kAnnounce = 32;     ///< The tables and a PCR go first.
inline constexpr unsigned kNewClock = 64;     ///< The next PCR of each PID is flagged as a discontinuity.
inline constexpr unsigned kFiller = 128;      ///< No packets: tables, PCRs and nulls until the run's end.
inline constexpr unsigned kLast = 256;        ///< The stream ends with this run.

using RunId = std::int64_t;

/// Packets that are sent evenly from a start to an end time.
struct Run {
  std::atomic<Run*> next{nullptr};
  RunId id = 0;
  /// From the first sync byte on; in the arena, or in `written`.
  std::span<const std::uint8_t> bytes;
  std::size_t stride = kPacketBytes;
  std::size_t count = 0;
  unsigned flags = 0;
  Ticks start{};
  Ticks end{};
  double ticksPerPacket = 0;
  std::shared_ptr<const Patch> patch;
  std::vector<std::uint8_t> written;

  void place(std::span<const std::uint8_t> packets, std::size_t packetCount, Ticks from, Ticks to) {
    bytes = packets;
    count = packetCount;
    start = from;
    end = to;
    ticksPerPacket = count > 0 ? static_cast<double>((end - start).count()) / static_cast<double>(count) : 0;
  }

  [[nodiscard]] bool has(unsigned flag) const { return (flags & flag) != 0; }
  [[nodiscard]] PacketView packet(std::size_t index) const {
    return bytes.subspan(index * stride).first<kPacketBytes>();
  }
  [[nodiscard]] Ticks timeOf(std::size_t index) const {
    return start + Ticks{static_cast<std::int64_t>(ticksPerPacket * static_cast<double>(index))};
  }
};

/// Owns a stream's runs, for the JavaScript thread. The shaper follows their `next` links and frees nothing.
class RunQueue {
public:
  static constexpr std::size_t kMostRuns = 16384;

  RunQueue() { runs_.emplace_back().patch = std::make_shared<const Patch>(); }

  [[nodiscard]] const Run& front() const { return runs_.front(); }
  /// Throws std::out_of_range if it has been freed.
  [[nodiscard]] const Run& at(RunId id) const { return runs_.at(static_cast<std::size_t>(id - runs_.front().id)); }
  [[nodiscard]] bool isFull() const { return runs_.size() >= kMostRuns; }

  /// Appends the run that `describe` fills in, and only then shows it to the shaper.
  template <typename Describe> RunId push(Describe describe) {
    Run& previous = runs_.back();
    Run& run = runs_.emplace_back();
    run.id = previous.id + 1;
    describe(run);
    previous.next.store(&run, std::memory_order_release);
    return run.id;
  }

  /// Frees the runs before `id`.
  void reclaim(RunId id) {
    while (runs_.front().id < id && runs_.size() > 1) {
      runs_.pop_front();
    }
  }

  /// Makes the run `id` the last, and returns it. The shaper must be held, and not be past it.
  Run& dropAfter(RunId id) {
    while (runs_.back().id > id && runs_.size() > 1) {
      runs_.pop_back();
    }
    runs_.back().next.store(nullptr, std::memory_order_relaxed);
    return runs_.back();
  }

private:
  std::deque<Run> runs_;
};

} // namespace slicecast
