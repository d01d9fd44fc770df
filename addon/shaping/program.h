// Shaping: from runs of stored packets to the timed packets of one programme. It knows no socket and no wall clock.
#pragma once

#include "shaping/clock_drift.h"
#include "shaping/shaper.h"
#include "system/prefetch.h"
#include "system/published.h"

#include <mutex>

namespace slicecast {

/// One programme: its runs, its shaper, and how far it has come. Whoever sends it takes `hold`, asks `shaper` for what
/// is due, calls `mark`, and calls `publish` once those bytes have left.
///
/// The JavaScript thread owns `queue`. Whoever holds `hold` owns `shaper` and `drift`: a pacer only ever tries for it,
/// and JavaScript takes it for the moment in which it cuts the queue.
class Program {
public:
  explicit Program(const Shape& shape) : shaper(shape, queue.front()) {}

  /// Where the shaper stood at the last `mark`.
  struct Mark {
    RunId run = 0;
    Shaper::State state = Shaper::State::flowing;
    Ticks time{};
  } marked;

  struct Status {
    Published<RunId> firstRunInUse;
    Published<std::int64_t> ticks;
    Published<Shaper::State> state;
    /// In a multiplex, the packets that left after their decode time.
    Published<std::int64_t> latePackets;
  } status;

  std::mutex hold;
  ClockDrift drift;
  RunQueue queue;
  Shaper shaper;

  /// Needs `hold`.
  void mark() {
    marked = {.run = shaper.run().id, .state = shaper.state(), .time = shaper.time()};
    if (SlotFiller* filler = shaper.slotFiller()) {
      filler->publish();
    }
  }

  /// Shows JavaScript the last mark. Nobody reads the runs before `firstRunInUse` any more.
  void publish(RunId firstRunInUse) {
    status.firstRunInUse.set(firstRunInUse);
    status.ticks.set(marked.time.count());
    status.state.set(marked.state);
  }

  /// Starts loading what shaping reads first.
  void prefetch() const {
    prefetchBytes(&marked, sizeof marked + sizeof status + sizeof hold + sizeof drift);
    prefetchBytes(&shaper, Shaper::kHotBytes);
  }
};

} // namespace slicecast
