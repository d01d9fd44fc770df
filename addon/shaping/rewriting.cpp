// The half of the shaper that writes packets: their PIDs, counters and timestamps.
#include "shaping/shaper.h"

#include "system/prefetch.h"

#include <algorithm>
#include <cstring>

namespace slicecast {
namespace {

using namespace std::chrono_literals;

/// A timestamp further than this from the clock is damaged, or belongs to another programme.
constexpr Ticks kFurthestStamp = 20s;
/// How far padding may hold back a packet whose decode time it cannot read.
constexpr Ticks kBlindSlack = 500ms;
/// How much of a run is loaded ahead of a multiplexer, which reads many runs by turns.
constexpr std::size_t kPacketsAhead = 3;

/// A packet without payload does not advance the counter (ISO 13818-1, 2.4.3.3).
unsigned counterAfter(const PidState& state, PacketView packet) { return state.counter + (hasPayload(packet) ? 1 : 0); }

void renumber(Packet packet, PidState& state) {
  setCounter(packet, counterAfter(state, packet));
  state.noteCounter(packet);
  state.rebases = true;
}

void renumberAsSource(Packet packet, PidState& state) {
  if (state.rebases) {
    state.shift = (counterAfter(state, packet) - counterOf(packet)) & 0x0fU;
    state.rebases = false;
  }
  setCounter(packet, counterOf(packet) + state.shift);
  state.noteCounter(packet);
}

} // namespace

void Shaper::shapePacket(Packet packet, Ticks time) {
  time_ = time;
  if (dueKind_ != Kind::source) {
    write(packet, dueKind_);
    return;
  }
  const Run& run = *run_;
  if (index_ + kPacketsAhead < run.count) {
    prefetchBytes(run.packet(index_ + kPacketsAhead).data(), kPacketBytes);
  }
  std::memcpy(packet.data(), run.packet(index_).data(), kPacketBytes);
  rewrite(packet, index_++);
}

/// Sends packets from where they lie. Their headers are read all the same, since a join must carry on from them.
void Shaper::passUntouched(GatherList& list, std::size_t count) {
  const Run& run = *run_;
  for (std::size_t index = index_; index < index_ + count; ++index) {
    const PacketView packet = run.packet(index);
    PidState& state = pids_[pidOf(packet)];
    state.noteCounter(packet);
    if (startsUnit(packet)) {
      noteStamps(packet, findStamps(packet), state, run.timeOf(index));
    }
    if (run.stride != kPacketBytes) {
      list.refer(packet);
    }
  }
  if (run.stride == kPacketBytes) {
    list.refer(run.bytes.subspan(index_ * kPacketBytes, count * kPacketBytes));
  }
}

void Shaper::passRewritten(GatherList& list, std::size_t count) {
  const Run& run = *run_;
  const std::span<std::uint8_t> copy = list.stage(count * kPacketBytes);
  const std::size_t together = run.stride == kPacketBytes ? count : 1;
  for (std::size_t n = 0; n < count; n += together) {
    std::memcpy(&copy[n * kPacketBytes], run.packet(index_ + n).data(), together * kPacketBytes);
  }
  for (std::size_t n = 0; n < count; ++n) {
    rewrite(copy.subspan(n * kPacketBytes).first<kPacketBytes>(), index_ + n);
  }
}

/// Changes a copy of the run's packet `index` as its patch says.
inline void Shaper::rewrite(Packet packet, std::size_t index) {
  const Run& run = *run_;
  if (!run.patch->pids.empty()) {
    setPid(packet, outputPid(packet));
  }
  const Pid pid = pidOf(packet);
  if (pid == kNullPid) {
    return;
  }
  PidState& state = pids_[pid];
  if (run.has(kRenumber)) {
    renumber(packet, state);
  } else {
    renumberAsSource(packet, state);
  }
  const Ticks due = isSlotted() || hasAdaptation(packet) || startsUnit(packet) ? run.timeOf(index) : kNever;
  if (hasAdaptation(packet) || startsUnit(packet)) {
    restamp(packet, state, due);
  }
  if (isSlotted() && time_ > due + shape_.padSlack && hasPayload(packet) && time_ > deadlineOf(state, due)) {
    ++latePackets_;
    state_ = isPadded() ? State::overrun : state_;
  }
}

/// The last moment for a packet of a PID's open PES.
Ticks Shaper::deadlineOf(PidState& state, Ticks due) {
  return std::max(due + shape_.padSlack, state.isStamped ? pids_.stampsOf(state).dts : due + kBlindSlack);
}

/// Writes a packet that the source does not have.
void Shaper::write(Packet packet, Kind kind) {
  const Patch& patch = *run_->patch;
  if (kind == Kind::table) {
    std::copy_n(&patch.tables[tableBytes_], kPacketBytes, packet.begin());
    renumber(packet, pids_[pidOf(packet)]);
    lastTables_ = tableBytes_ == 0 ? time_ : lastTables_;
    tableBytes_ = (tableBytes_ + kPacketBytes) % patch.tables.size();
    owesTables_ = owesTables_ && tableBytes_ > 0;
  } else if (kind == Kind::pcr) {
    PidState& state = pids_[patch.pcrPid];
    writeEmpty(packet, patch.pcrPid);
    setCounter(packet, state.counter);
    setPcr(packet, time_ + patch.clock);
    setDiscontinuity(packet, state.owesDiscontinuity);
    state.owesDiscontinuity = false;
    state.rebases = state.rebases || !state.isNumbered;
    lastPcr_ = time_;
    owesPcr_ = false;
  } else {
    writeEmpty(packet, kNullPid);
  }
}

void Shaper::restamp(Packet packet, PidState& state, Ticks due) {
  const Patch& patch = *run_->patch;
  time_ = std::max(time_, due);
  // Where the shaper keeps the clock going, the source's flag would announce a jump that is gone.
  if (state.pid == patch.pcrPid && run_->has(kAddPcrs)) {
    setDiscontinuity(packet, false);
  }
  if (hasPcr(packet)) {
    restampPcr(packet, state, due);
  }
  if (startsUnit(packet)) {
    const StampPlaces places = findStamps(packet);
    if (places.pts != 0) {
      shiftStamp(packet, places.pts, patch.offset);
    }
    if (places.dts != places.pts) {
      shiftStamp(packet, places.dts, patch.offset);
    }
    noteStamps(packet, places, state, time_);
  }
}

void Shaper::restampPcr(Packet packet, PidState& state, Ticks due) {
  const Patch& patch = *run_->patch;
  if (state.owesDiscontinuity) {
    state.owesDiscontinuity = false;
    setDiscontinuity(packet, true);
  }
  if (state.pid != patch.pcrPid && !patch.hasOtherClocks) {
    removePcr(packet);
    return;
  }
  if (state.pid != patch.pcrPid) {
    setPcr(packet, pcrOf(packet) + patch.offset + (time_ - due));
    return;
  }
  const Ticks stated = time_ + stepBetween(time_ + patch.clock, pcrOf(packet) + patch.offset);
  // An added PCR can overtake the source's next, where the source repeats values.
  lastPcr_ = isSlotted() || run_->has(kRetime) || stated < lastPcr_ ? std::max(time_, lastPcr_) : stated;
  setPcr(packet, lastPcr_ + patch.clock);
  owesPcr_ = false;
}

void Shaper::noteStamps(PacketView packet, StampPlaces places, PidState& state, Ticks time) {
  state.isStamped = false;
  if (places.pts == 0) {
    return;
  }
  const auto leadOf = [&](std::size_t at) { return stepBetween(time + run_->patch->clock, stampAt(packet, at)); };
  const Ticks ptsLead = leadOf(places.pts);
  const Ticks dtsLead = leadOf(places.dts);
  if (std::chrono::abs(ptsLead) < kFurthestStamp && std::chrono::abs(dtsLead) < kFurthestStamp) {
    state.isStamped = true;
    busiestPid_ = &state;
    PidStamps& stamps = pids_.stampsOf(state);
    stamps.step = stamps.dts == -kNever ? Ticks::zero() : time + dtsLead - stamps.dts;
    stamps.dts = time + dtsLead;
    stamps.latestPts = std::max(stamps.latestPts, time + ptsLead);
  }
}

} // namespace slicecast
