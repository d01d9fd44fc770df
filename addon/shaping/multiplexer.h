#pragma once

#include "shaping/program.h"

#include <functional>
#include <unordered_map>
#include <vector>

namespace slicecast {

/// Gives the free slots of a constant-rate stream, the carrier, to the packets of other programmes.
///
/// Each programme has a guaranteed rate, so it fares no worse than if it were padded to that rate alone. The slots that
/// are left over go to the packet that must be decoded first.
///
/// Whoever has the carrier's `hold` owns this, and the shapers of its programmes.
class Multiplexer final : public SlotFiller {
public:
  explicit Multiplexer(double bitrate) : ticksPerSlot_(kTickBitsPerPacket / bitrate) {}

  struct Member {
    Program* program;
    /// The carrier's time at the programme's time zero.
    Ticks origin;
    Published<std::int64_t>* sentBytes;
    /// Between two packets at its guaranteed rate.
    double interval = 0;
    /// When that rate allows the next packet, in the carrier's time.
    double allowedAt = 0;
    std::int64_t packets = 0;
  };

  /// Those of its `pids` that a programme before it had go on with their continuity counters.
  void add(const Member& member, std::span<const Pid> pids);
  void guarantee(const Program& program, double bitrate);
  void remove(const Program& program);
  /// A programme's queue was cut, so its next packet may be another.
  void refresh();
  [[nodiscard]] bool isEmpty() const { return members_.empty(); }
  /// One that gives out the same slots from now on, to copies of the programmes. It counts their packets from zero.
  [[nodiscard]] std::unique_ptr<Multiplexer> copyWith(const std::function<Program*(const Program&)>& copyOf) const;
  [[nodiscard]] const Member& memberOf(const Program& program) const;

  void fill(std::span<std::uint8_t> packets, std::int64_t firstSlot) override;
  /// The packets are copies, so their runs are out of use at once.
  void publish() override;

private:
  static constexpr std::size_t kNobody = SIZE_MAX;

  void look(std::size_t index);
  [[nodiscard]] std::size_t mostUrgent(Ticks now) const;

  double ticksPerSlot_;
  std::vector<Member> members_;
  /// For each member, when its next packet is due, and when its guarantee allows that too. Every slot reads them.
  std::vector<Ticks> due_;
  std::vector<Ticks> guaranteed_;
  std::unordered_map<Pid, std::uint8_t> lastCounters_;
};

} // namespace slicecast
