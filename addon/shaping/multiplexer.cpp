#include "shaping/multiplexer.h"

namespace slicecast {
namespace {

/// Waiting for a slot must not cost a programme any of its guaranteed rate, so it may make up this much.
constexpr Ticks kTolerance = std::chrono::milliseconds{1};

} // namespace

void Multiplexer::add(const Member& member, std::span<const Pid> pids) {
  for (const Pid pid : pids) {
    if (const auto last = lastCounters_.find(pid); last != lastCounters_.end()) {
      member.program->shaper.pids()[pid].continueFrom(last->second);
    }
  }
  members_.push_back(member);
  refresh();
}

void Multiplexer::guarantee(const Program& program, double bitrate) {
  std::ranges::find(members_, &program, &Member::program)->interval = kTickBitsPerPacket / bitrate;
}

void Multiplexer::remove(const Program& program) {
  publish();
  const auto member = std::ranges::find(members_, &program, &Member::program);
  member->program->shaper.pids().forEach([&](const PidState& state) {
    if (state.isNumbered) {
      lastCounters_[state.pid] = state.counter;
    }
  });
  members_.erase(member);
  refresh();
}

void Multiplexer::refresh() {
  due_.resize(members_.size());
  guaranteed_.resize(members_.size());
  for (std::size_t index = 0; index < members_.size(); ++index) {
    look(index);
  }
}

std::unique_ptr<Multiplexer> Multiplexer::copyWith(const std::function<Program*(const Program&)>& copyOf) const {
  auto copy = std::make_unique<Multiplexer>(1);
  copy->ticksPerSlot_ = ticksPerSlot_;
  copy->members_ = members_;
  copy->due_ = due_;
  copy->guaranteed_ = guaranteed_;
  for (Member& member : copy->members_) {
    member.program = copyOf(*member.program);
    member.packets = 0;
  }
  return copy;
}

const Multiplexer::Member& Multiplexer::memberOf(const Program& program) const {
  return *std::ranges::find(members_, &program, &Member::program);
}

void Multiplexer::look(std::size_t index) {
  const Member& member = members_[index];
  const Ticks due = member.program->shaper.packetDue();
  due_[index] = due < kNever ? due + member.origin : kNever;
  guaranteed_[index] = std::max(due_[index], Ticks{static_cast<std::int64_t>(member.allowedAt)});
}

std::size_t Multiplexer::mostUrgent(Ticks now) const {
  // A packet that is late already goes last, since it would make others late too.
  const auto deadlineOf = [&](std::size_t index) {
    const Ticks deadline = members_[index].program->shaper.packetDeadline() + members_[index].origin;
    return deadline < now ? kNever : deadline;
  };
  std::size_t chosen = kNobody;
  for (std::size_t index = 0; index < due_.size(); ++index) {
    if (due_[index] <= now && (chosen == kNobody || deadlineOf(index) < deadlineOf(chosen))) {
      chosen = index;
    }
  }
  return chosen;
}

void Multiplexer::fill(std::span<std::uint8_t> packets, std::int64_t firstSlot) {
  for (std::int64_t slot = firstSlot; !packets.empty(); ++slot, packets = packets.subspan(kPacketBytes)) {
    const Packet packet = packets.first<kPacketBytes>();
    const Ticks now{static_cast<std::int64_t>(static_cast<double>(slot) * ticksPerSlot_)};
    const auto first = std::ranges::min_element(guaranteed_);
    const bool isGuaranteed = first != guaranteed_.end() && *first <= now;
    const std::size_t index = isGuaranteed ? static_cast<std::size_t>(first - guaranteed_.begin()) : mostUrgent(now);
    if (index == kNobody) {
      writeEmpty(packet, kNullPid);
      continue;
    }
    Member& member = members_[index];
    if (isGuaranteed) {
      const auto earliest = static_cast<double>((due_[index] - kTolerance).count());
      member.allowedAt = std::max(member.allowedAt, earliest) + member.interval;
    }
    member.origin -= member.program->drift.take(now - member.origin);
    member.program->shaper.shapePacket(packet, now - member.origin);
    ++member.packets;
    look(index);
  }
}

void Multiplexer::publish() {
  for (const Member& member : members_) {
    Program& program = *member.program;
    member.sentBytes->set(member.packets * static_cast<std::int64_t>(kPacketBytes));
    program.status.latePackets.set(program.shaper.latePackets());
    program.mark();
    program.publish(program.marked.run);
  }
}

} // namespace slicecast
