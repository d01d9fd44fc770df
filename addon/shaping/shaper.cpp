// What leaves next, and when. rewriting.cpp writes it.
#include "shaping/shaper.h"

#include "system/prefetch.h"

#include <algorithm>
#include <stdexcept>

namespace slicecast {
namespace {

using namespace std::chrono_literals;

constexpr Ticks kPcrInterval = 40ms;
constexpr Ticks kTableInterval = 100ms;
/// Keeps an added packet inside its interval, whatever is rounded or sent in between.
constexpr Ticks kPcrMargin = 1ms;
constexpr Ticks kTableMargin = 5ms;
/// Where the rate is kept, a PCR or a table takes a free place from this part of its interval on. It is put between the
/// source's packets only as it nears the limit of TR 101 290.
constexpr int kEarliestPercent = 70;
constexpr Ticks kLongestPcrInterval = 95ms;
constexpr Ticks kLongestTableInterval = 450ms;
/// In a multiplex it must wait for a slot too.
constexpr Ticks kSlotMargin = 8ms;

} // namespace

Ticks Shaper::slotTime(std::int64_t slot) const {
  return Ticks{static_cast<std::int64_t>(static_cast<double>(slot) * kTickBitsPerPacket / shape_.padTo)};
}

Ticks Shaper::nextSlot() const { return isPadded() ? slotTime(slot_) : time_ + shape_.fillerStep; }

Pid Shaper::outputPid(PacketView packet) const {
  const Pid pid = pidOf(packet);
  for (const auto& [from, to] : run_->patch->pids) {
    if (from == pid) {
      return to;
    }
  }
  return run_->patch->dropsUnlisted ? kNullPid : pid;
}

bool Shaper::isLeftOut(PacketView packet) const {
  const Patch& patch = *run_->patch;
  if (!patch.rewrites || pidOf(packet) != kNullPid) {
    return patch.rewrites && outputPid(packet) == kNullPid;
  }
  const auto isNull = [](const std::pair<Pid, Pid>& mapping) { return mapping.first == kNullPid; };
  return isSlotted() || keepsRate() || (patch.dropsUnlisted && std::ranges::none_of(patch.pids, isNull));
}

bool Shaper::hasClock(PacketView packet) const { return hasPcr(packet) && outputPid(packet) == run_->patch->pcrPid; }

bool Shaper::hasDatagram() const {
  std::size_t packets = run_->count - index_;
  for (const Run* run = run_; packets < shape_.packetsPerDatagram && !run->has(kLast);) {
    if (run->has(kFiller)) {
      return true;
    }
    run = run->next.load(std::memory_order_acquire);
    if (run == nullptr) {
      return false;
    }
    packets += run->count;
  }
  return true;
}

/// Padding and filler send in even slots. A PCR or a table takes the last slot that is soon enough for it.
Shaper::Next Shaper::inSlot(Kind otherwise) const {
  const Patch& patch = *run_->patch;
  const Ticks time = nextSlot();
  const Ticks following = isPadded() ? slotTime(slot_ + 1) : time + shape_.fillerStep;
  const bool tablesAreDue = owesTables_ || following + (following - time) - lastTables_ > kTableInterval;
  if (patch.pcrPid != kNullPid && (following - lastPcr_ > kPcrInterval || (owesPcr_ && !owesTables_))) {
    return {Kind::pcr, time};
  }
  return {tableBytes_ > 0 || (tablesAreDue && !patch.tables.empty()) ? Kind::table : otherwise, time};
}

/// The next PCR or table that the run asks to have added among its packets.
Shaper::Next Shaper::nextAddition() const { return nextRepeat(run_->has(kAddPcrs), run_->has(kRepeatTables)); }

Shaper::Next Shaper::nextRepeat(bool addsPcrs, bool addsTables) const {
  const Patch& patch = *run_->patch;
  const bool waits = keepsRate();
  const Ticks pcrInterval =
      waits ? kLongestPcrInterval : kPcrInterval - (shape_.isMultiplexed ? kSlotMargin : kPcrMargin);
  const Ticks tableInterval = waits ? kLongestTableInterval : kTableInterval - kTableMargin;
  const Ticks pcr = addsPcrs && patch.pcrPid != kNullPid ? lastPcr_ + pcrInterval : kNever;
  const Ticks tables = addsTables && !patch.tables.empty() ? lastTables_ + tableInterval : kNever;
  return {pcr <= tables ? Kind::pcr : Kind::table, std::max(time_, std::min(pcr, tables))};
}

Shaper::Next Shaper::amidSource() const {
  const Ticks due = std::max(run_->timeOf(index_), time_);
  if (isPadded()) {
    return inSlot(run_->timeOf(index_) <= nextSlot() ? Kind::source : Kind::null);
  }
  if (owesTables_ || (owesPcr_ && !hasClock(run_->packet(index_)))) {
    return {owesTables_ ? Kind::table : Kind::pcr, due};
  }
  const Next addition = nextAddition();
  // In a multiplex that holds the source back, both are due at once.
  return addition.time < due || (shape_.isMultiplexed && addition.time == due) ? addition : Next{Kind::source, due};
}

Shaper::Next Shaper::inFreePlace() const {
  const Ticks due = std::max(run_->timeOf(index_), time_);
  const auto isNear = [&](Ticks last, Ticks interval) { return (due - last) * 100 > interval * kEarliestPercent; };
  const bool takesTable = tableBytes_ > 0 || owesTables_ || isNear(lastTables_, kTableInterval);
  const bool takesPcr = owesPcr_ || isNear(lastPcr_, kPcrInterval);
  const Kind kind = takesTable ? Kind::table : (takesPcr ? Kind::pcr : Kind::null);
  return {.kind = kind, .time = due, .replaces = true};
}

/// The run is filler, and its time is not over.
bool Shaper::isFilling() const {
  if (!run_->has(kFiller)) {
    return false;
  }
  return isQuiet() ? run_->end >= kNever : (shape_.isMultiplexed ? filler(false).time : nextSlot()) < run_->end;
}

Shaper::Next Shaper::filler(bool midDatagram) const {
  if (shape_.isMultiplexed) {
    return nextRepeat(true, true);
  }
  if (!isQuiet()) {
    return inSlot(Kind::null);
  }
  return midDatagram ? Next{Kind::null, time_} : Next{Kind::none, kNever};
}

/// The rest of the tables may wait for free places too, for as long as the source's packets come with the same tables.
bool Shaper::canTablesWait() const {
  if (!keepsRate() || state_ != State::flowing) {
    return false;
  }
  const Run* next = run_->next.load(std::memory_order_acquire);
  return index_ < run_->count ||
         (run_->count > 0 && next != nullptr && next->patch == run_->patch && next->count > 0 && !next->has(kRetime));
}

Shaper::Next Shaper::peek(bool midDatagram) {
  if (tableBytes_ > 0 && !canTablesWait()) {
    return isPadded() ? inSlot(Kind::table) : Next{Kind::table, time_};
  }
  while (state_ == State::flowing) {
    if (index_ < run_->count) {
      if (!isLeftOut(run_->packet(index_))) {
        return amidSource();
      }
      if (keepsRate()) {
        return inFreePlace();
      }
      ++index_;
    } else if (isFilling()) {
      return filler(midDatagram);
    } else if (run_->has(kLast)) {
      state_ = State::finished;
    } else if (const Run* next = run_->next.load(std::memory_order_acquire)) {
      enter(*next);
    } else {
      state_ = State::starved;
    }
  }
  if (state_ == State::starved || (midDatagram && isPadded())) {
    return filler(midDatagram);
  }
  return {Kind::none, kNever};
}

void Shaper::enter(const Run& run) {
  run_ = &run;
  isPlainRun_ =
      !isSlotted() && run.patch->pids.empty() && !run.patch->dropsUnlisted && !run.has(kAddPcrs | kRepeatTables);
  index_ = 0;
  if (run.has(kNewClock)) {
    pids_[run.patch->pcrPid].owesDiscontinuity = true;
  }
  if (run.has(kRebase | kNewClock)) {
    pids_.forEach([&](PidState& state) {
      state.rebases = true;
      state.owesDiscontinuity = state.owesDiscontinuity || run.has(kNewClock);
    });
  }
  owesTables_ = (owesTables_ || run.has(kAnnounce)) && !run.patch->tables.empty();
  owesPcr_ = (owesPcr_ || run.has(kAnnounce)) && run.patch->pcrPid != kNullPid;
}

Ticks Shaper::due() {
  if (isPlain() && run_->count - index_ >= shape_.packetsPerDatagram) {
    return std::max(run_->timeOf(index_), time_);
  }
  // Starving between two datagrams, not inside one, leaves nothing to pad out.
  if (state_ == State::flowing && !hasDatagram()) {
    state_ = State::starved;
  }
  return peek(false).time;
}

void Shaper::prefetchRun() const {
  prefetchBytes(run_, sizeof(Run));
  prefetchLine(busiestPid_);
}

void Shaper::prefetchPackets(Ticks burst) const {
  constexpr double kMostPackets = 48;
  const Run& run = *run_;
  const double inBurst = std::min(static_cast<double>(burst.count()) / (run.ticksPerPacket + 1), kMostPackets);
  const std::size_t packets =
      (static_cast<std::size_t>(inBurst) / shape_.packetsPerDatagram + 1) * shape_.packetsPerDatagram;
  const auto rest = run.bytes.subspan(std::min(run.bytes.size(), index_ * run.stride));
  prefetchBytes(rest.data(), std::min(rest.size(), packets * run.stride));
  prefetchLine(run.patch.get());
  prefetchLine(pids_.stampsAddress(*busiestPid_));
}

void Shaper::rejoin() {
  if (state_ == State::starved) {
    state_ = State::flowing;
  }
}

Shaper::Snapshot Shaper::snapshot() {
  Snapshot result{.slot = slot_,
                  .time = time_,
                  .lastPcr = lastPcr_,
                  .lastTables = lastTables_,
                  .tableBytes = tableBytes_,
                  .owesPcr = owesPcr_,
                  .owesTables = owesTables_,
                  .pids = {}};
  pids_.forEach([&](PidState& state) {
    result.pids.push_back({state, state.stamps == 0 ? std::nullopt : std::optional(pids_.stampsOf(state))});
  });
  return result;
}

void Shaper::restore(const Snapshot& snapshot) {
  const Run* first = run_->id == 0 ? run_->next.load(std::memory_order_acquire) : nullptr;
  const bool isInTables = snapshot.tableBytes > 0 || snapshot.owesTables;
  if (first == nullptr || snapshot.tableBytes % kPacketBytes != 0 ||
      (isInTables && snapshot.tableBytes >= first->patch->tables.size())) {
    throw std::logic_error("the snapshot does not fit the stream's first run");
  }
  enter(*first);
  slot_ = snapshot.slot;
  time_ = snapshot.time;
  lastPcr_ = snapshot.lastPcr;
  lastTables_ = snapshot.lastTables;
  tableBytes_ = snapshot.tableBytes;
  owesPcr_ = snapshot.owesPcr;
  owesTables_ = snapshot.owesTables;
  pids_ = {};
  for (const auto& [given, stamps] : snapshot.pids) {
    PidState& state = pids_[given.pid] = given;
    state.stamps = 0;
    if (stamps) {
      pids_.stampsOf(state) = *stamps;
    }
  }
}

void Shaper::shape(GatherList& list) {
  for (std::size_t packets = 0; packets < shape_.packetsPerDatagram;) {
    const Next next = isPlain() ? Next{Kind::source, time_} : peek(packets > 0);
    if (next.kind == Kind::none) {
      return;
    }
    if (next.kind == Kind::null && slotFiller_ != nullptr) {
      const std::size_t count = shape_.packetsPerDatagram - packets;
      slotFiller_->fill(list.stage(count * kPacketBytes), slot_);
      slot_ += static_cast<std::int64_t>(count);
      time_ = slotTime(slot_ - 1);
      return;
    }
    if (isPadded() || next.kind != Kind::source) {
      time_ = next.time;
      ++slot_;
    }
    if (next.kind != Kind::source) {
      write(list.stage<kPacketBytes>(), next.kind);
      index_ += next.replaces ? 1 : 0;
      ++packets;
      continue;
    }
    const std::size_t count = unbrokenPackets(shape_.packetsPerDatagram - packets);
    if (run_->patch->rewrites || isPadded()) {
      passRewritten(list, count);
    } else {
      passUntouched(list, count);
    }
    index_ += count;
    time_ = std::max(time_, run_->timeOf(index_ - 1));
    packets += count;
  }
}

Ticks Shaper::packetDue() {
  const Next next = peek(false);
  dueKind_ = next.kind;
  return next.time;
}

Ticks Shaper::packetDeadline() {
  if (dueKind_ != Kind::source) {
    return time_ + kSlotMargin;
  }
  const PacketView packet = run_->packet(index_);
  const Ticks due = run_->timeOf(index_);
  // The decode time that is known is that of the frame before, which a new frame's cannot be earlier than.
  return deadlineOf(pids_[outputPid(packet)], due);
}

/// How many source packets can go next with nothing put between them and none left out. The first can.
std::size_t Shaper::unbrokenPackets(std::size_t most) const {
  const std::size_t available = std::min(most, run_->count - index_);
  if (isPlain()) {
    return available;
  }
  const Ticks until = nextAddition().time;
  std::size_t count = 1;
  while (!isPadded() && !owesPcr_ && count < available && run_->timeOf(index_ + count) <= until &&
         !isLeftOut(run_->packet(index_ + count))) {
    ++count;
  }
  return count;
}

} // namespace slicecast
