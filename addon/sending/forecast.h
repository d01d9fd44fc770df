// How a stream will stand at a time to come, so that another process can go on from there.
#pragma once

#include "sending/output.h"
#include "shaping/multiplexer.h"

#include <deque>

namespace slicecast {

/// Shapes copies of a stream, and of its programmes if it is a multiplex, up to the first datagram that is due at
/// `until` or later. The stream must be held. The copies refer to its runs.
class Forecast {
public:
  Forecast(const Program& stream, const Multiplexer* multiplexer, Ticks until);

  /// The copy of the stream or of one of its programmes. Throws std::out_of_range for any other.
  [[nodiscard]] Shaper& shaperOf(const Program& program) const { return copyOf_.at(&program)->shaper; }
  /// The packets that it sends before then.
  [[nodiscard]] std::int64_t packetsOf(const Program& program) const;
  /// The stream's time at a programme's time zero.
  [[nodiscard]] Ticks originOf(const Program& program) const;
  [[nodiscard]] std::int64_t datagrams() const { return datagrams_; }
  /// When the last of those is due.
  [[nodiscard]] Ticks lastDue() const { return lastDue_; }

private:
  Program& copy(const Program& program);

  std::deque<Program> copies_;
  std::unordered_map<const Program*, Program*> copyOf_;
  std::unique_ptr<Multiplexer> multiplexer_;
  std::int64_t datagrams_ = 0;
  Ticks lastDue_;
};

} // namespace slicecast
