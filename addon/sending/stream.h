#pragma once

#include "sending/sender.h"
#include "shaping/shaper.h"
#include "system/prefetch.h"
#include "system/published.h"

#include <mutex>
#include <optional>

namespace slicecast {

inline constexpr std::size_t kRtpHeaderBytes = 12;

/// The first values of a stream's RTP headers (RFC 2250, section 2).
struct Rtp {
  std::uint32_t ssrc = 0;
  std::uint16_t sequence = 0;
  std::uint32_t timestamp = 0;
};

/// One output: its runs, its shaper and its counters.
///
/// The JavaScript thread owns `queue`. Whoever holds `hold` owns `shaper`: a pacer only ever tries for it, and
/// JavaScript takes it for the moment in which it cuts the queue. One pacer owns `schedule`, and writes `status`.
class Stream {
public:
  Stream(const Shape& shape, std::optional<Rtp> rtp)
      : shaper(shape, queue.front()), rtp_(rtp),
        datagramBytes_(shape.packetsPerDatagram * kPacketBytes + (rtp ? kRtpHeaderBytes : 0)) {}

  /// Adds the datagrams that are due by `horizon`, at least one and at most a burst, as one message or as one each.
  /// One must be due. Returns when the next is.
  Ticks shapeBurst(Batch& batch, Ticks due, Ticks horizon, bool asOneMessage);

  /// Starts loading what serving the stream reads first.
  void prefetch() const {
    prefetchBytes(&schedule, sizeof schedule + sizeof status + sizeof hold);
    prefetchBytes(&shaper, Shaper::kHotBytes);
    prefetchLine(&rtp_);
  }

  /// Remembers where the shaper is, for `publish`. Needs `hold`.
  void mark();
  /// Publishes that place, once all that was shaped before it has been sent.
  void publish();

  /// What the pacer keeps of a stream, next to each other because it reads them all for every message.
  struct Schedule {
    /// Links the streams that wait for their pacer to take them.
    Stream* next = nullptr;
    Sender* sender = nullptr;
    /// The monotonic time of the stream's time zero, once a pacer has taken it.
    Ticks epoch{};
    /// A late stream is not served again before this, so that it catches up at twice its rate at most.
    Ticks notBefore{};
    Ticks wakeAt{};
    /// The first burst is shortened to this, so that streams which start together do not stay together.
    std::optional<Ticks> firstBurst;
    /// The run, and its state, that the last burst left the shaper in.
    RunId shapedRun = 0;
    Shaper::State shapedState = Shaper::State::flowing;
    Ticks shapedTime{};
    /// The kernel reads runs from `status.firstRunInUse` on until it has returned `loan` messages; then from `loanRun`.
    std::uint32_t loan = 0;
    std::uint32_t latestLoan = 0;
    RunId loanRun = 0;
    bool hasLoan = false;
    Address address;
    HeaderTemplate headerTemplate;
  } schedule;

  struct Status {
    Published<RunId> firstRunInUse;
    Published<std::int64_t> ticks;
    Published<std::int64_t> sentBytes;
    Published<std::int64_t> sentDatagrams;
    Published<Shaper::State> state;
    /// Set by JavaScript. The pacer answers with `isRetired`, and never touches the stream again.
    Published<bool> isStopped;
    Published<bool> isRetired;
    Published<int> error;
    Published<std::int64_t> errors;
    Published<std::int64_t> droppedDatagrams;
    /// How far slips have moved the schedule.
    Published<std::int64_t> slippedTicks;
  } status;

  std::mutex hold;
  RunQueue queue;
  Shaper shaper;

  /// The sequence number of the next RTP datagram. Needs `hold`.
  [[nodiscard]] std::uint16_t rtpSequence() const { return rtp_ ? rtp_->sequence : 0; }
  /// Counts a message after it was sent.
  void count(const Message& message);

private:
  std::optional<Rtp> rtp_;
  std::size_t datagramBytes_;
};

} // namespace slicecast
