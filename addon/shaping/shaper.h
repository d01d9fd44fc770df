#pragma once

#include "shaping/gather_list.h"
#include "shaping/pid_table.h"
#include "shaping/run.h"

#include <optional>

namespace slicecast {

inline constexpr double kTickBitsPerPacket = kPacketBytes * 8.0 * Ticks::period::den;

struct Shape {
  std::size_t packetsPerDatagram = 7;
  /// Bits a second to pad to; zero for none.
  double padTo = 0;
  /// How far padding may hold back a packet that is past its decode time already.
  Ticks padSlack{};
  /// Between two packets of filler.
  Ticks fillerStep = std::chrono::milliseconds{5};
  /// Nothing is sent in place of filler.
  bool isSilent = false;
  /// A multiplexer takes its packets one by one, and says when each leaves.
  bool isMultiplexed = false;
};

/// Fills the slots that a padded stream would give to null packets.
class SlotFiller {
public:
  SlotFiller() = default;
  SlotFiller(const SlotFiller&) = delete;
  SlotFiller& operator=(const SlotFiller&) = delete;
  SlotFiller(SlotFiller&&) = delete;
  SlotFiller& operator=(SlotFiller&&) = delete;
  virtual ~SlotFiller() = default;

  virtual void fill(std::span<std::uint8_t> packets, std::int64_t firstSlot) = 0;
  /// Shows JavaScript how far it has come.
  virtual void publish() = 0;
};

/// Turns runs into datagrams and their times. It owns the continuity counters, and knows no clock but the stream's.
class Shaper {
public:
  enum class State : std::uint8_t {
    flowing,
    /// It ran out of runs. It sends filler, and takes no run until `rejoin`, since their times have passed.
    starved,
    finished,
    /// Padding would have made a frame late.
    overrun,
  };

  Shaper(const Shape& shape, const Run& first) : shape_(shape), run_(&first) {}

  /// When the next datagram is due; `kNever` while there is none.
  Ticks due();
  /// Adds the datagram that is due to the payload that the list has begun.
  void shape(GatherList& list);

  /// For a multiplexer: when the next packet is due, by when it must leave, and the packet itself as it leaves at
  /// `time`.
  Ticks packetDue();
  [[nodiscard]] Ticks packetDeadline();
  void shapePacket(Packet packet, Ticks time);
  [[nodiscard]] std::int64_t latePackets() const { return latePackets_; }
  /// The stream must be padded, and have only filler from now on but for a packet here and there.
  void setSlotFiller(SlotFiller& filler) { slotFiller_ = &filler; }
  [[nodiscard]] SlotFiller* slotFiller() const { return slotFiller_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }

  /// These start loading what the next burst reads. They read nothing that a cut writes, so they need no hold.
  void prefetchRun() const;
  void prefetchPackets(Ticks burst) const;
  /// The fields before the PID table.
  static constexpr std::size_t kHotBytes = 136;
  /// Takes runs again after the queue was cut at or after the current packet.
  void rejoin();

  /// All that it remembers between two datagrams. A handover carries this, so a field that is added belongs here too.
  struct Snapshot {
    struct OfPid {
      PidState state;
      std::optional<PidStamps> stamps;
    };
    std::int64_t slot = 0;
    Ticks time{};
    Ticks lastPcr{};
    Ticks lastTables{};
    std::size_t tableBytes = 0;
    bool owesPcr = false;
    bool owesTables = false;
    std::vector<OfPid> pids;
  };
  [[nodiscard]] Snapshot snapshot();
  /// Before it has shaped anything: goes on from a snapshot, as if it had entered the first run that is queued.
  void restore(const Snapshot& snapshot);

  [[nodiscard]] State state() const { return state_; }
  [[nodiscard]] const Run& run() const { return *run_; }
  /// The packets of the current run that have been shaped.
  [[nodiscard]] std::size_t index() const { return index_; }
  /// The time of the last packet that was shaped.
  [[nodiscard]] Ticks time() const { return time_; }
  [[nodiscard]] PidTable& pids() { return pids_; }

private:
  static constexpr PidState kNoPid{};
  enum class Kind : std::uint8_t { source, table, pcr, null, none };
  struct Next {
    Kind kind;
    Ticks time;
    /// It takes the place of the source's next packet.
    bool replaces = false;
  };

  [[nodiscard]] bool isPadded() const { return shape_.padTo > 0; }
  /// Packets leave when there is a slot for them, so the source's null packets and the times in its PCRs do not hold.
  [[nodiscard]] bool isSlotted() const { return isPadded() || shape_.isMultiplexed; }
  [[nodiscard]] bool isQuiet() const { return shape_.isSilent && !isPadded(); }
  /// The next packet is the source's, and nothing needs to be looked at to know it.
  [[nodiscard]] bool isPlain() const {
    return isPlainRun_ && index_ < run_->count && state_ == State::flowing && !owesPcr_ && !owesTables_ &&
           tableBytes_ == 0;
  }
  [[nodiscard]] Ticks slotTime(std::int64_t slot) const;
  [[nodiscard]] Ticks nextSlot() const;
  [[nodiscard]] Pid outputPid(PacketView packet) const;
  [[nodiscard]] bool isLeftOut(PacketView packet) const;
  [[nodiscard]] bool hasClock(PacketView packet) const;
  [[nodiscard]] bool hasDatagram() const;
  [[nodiscard]] Next inSlot(Kind otherwise) const;
  [[nodiscard]] Next nextAddition() const;
  [[nodiscard]] Next nextRepeat(bool addsPcrs, bool addsTables) const;
  [[nodiscard]] Next inFreePlace() const;
  [[nodiscard]] bool keepsRate() const { return run_->patch->keepsRate && !run_->has(kRetime); }
  [[nodiscard]] bool canTablesWait() const;
  [[nodiscard]] bool isFilling() const;
  [[nodiscard]] Ticks deadlineOf(PidState& state, Ticks due);
  [[nodiscard]] Next amidSource() const;
  [[nodiscard]] Next filler(bool midDatagram) const;
  Next peek(bool midDatagram);
  void enter(const Run& run);

  [[nodiscard]] std::size_t unbrokenPackets(std::size_t most) const;
  void passUntouched(GatherList& list, std::size_t count);
  void passRewritten(GatherList& list, std::size_t count);
  void rewrite(Packet packet, std::size_t index);
  void write(Packet packet, Kind kind);
  void restamp(Packet packet, PidState& state, Ticks due);
  void restampPcr(Packet packet, PidState& state, Ticks due);
  void noteStamps(PacketView packet, StampPlaces places, PidState& state, Ticks time);

  Shape shape_;
  const Run* run_;
  std::size_t index_ = 0;
  State state_ = State::flowing;
  bool isPlainRun_ = false;
  bool owesPcr_ = false;
  bool owesTables_ = false;
  /// What `packetDue` found.
  Kind dueKind_ = Kind::none;
  /// Bytes of the tables that are out, while they are only partly so.
  std::size_t tableBytes_ = 0;
  std::int64_t slot_ = 0;
  Ticks time_{};
  Ticks lastPcr_{};
  Ticks lastTables_{};
  /// The last to have had a timestamp.
  const PidState* busiestPid_ = &kNoPid;
  SlotFiller* slotFiller_ = nullptr;
  std::int64_t latePackets_ = 0;
  PidTable pids_;
};

} // namespace slicecast
