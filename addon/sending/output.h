#pragma once

#include "pacing/bitrate_cap.h"
#include "pacing/host_queue.h"
#include "sending/fec.h"
#include "sending/rtp.h"
#include "sending/sender.h"
#include "shaping/program.h"

#include <optional>

namespace slicecast {

/// Puts a programme's packets into datagrams for one destination, and counts what became of them. Only this class
/// touches the programme: the scheduler asks it when something is due, and for a burst.
///
/// One pacer owns `schedule`, and writes `status`.
class Output {
public:
  /// `rtp` has the values for the output's time zero.
  Output(Program* program, std::size_t packetsPerDatagram, std::optional<Rtp> rtp)
      : program_(program), rtp_(rtp), datagramBytes_(packetsPerDatagram * kPacketBytes + (rtp ? kRtpHeaderBytes : 0)) {}

  /// Adds SMPTE 2022-1 parity. It needs RTP, and comes before `connect`.
  void protect(FecMatrix matrix);
  /// Before a pacer has it. The sender and the host must outlive its sending.
  void connect(Sender& sender, Host& host, const Address& to, BookedRate booked);

  /// What `due`, `addBurst` and `mark` need. It is not had while JavaScript cuts the programme's queue.
  [[nodiscard]] std::unique_lock<std::mutex> tryHold() { return {program_->hold, std::try_to_lock}; }
  /// When the next datagram is due, in the output's own time; `kNever` while there is none.
  Ticks due() {
    const Ticks next = program_->shaper.due();
    return next < until_ ? next : kNever;
  }
  /// Moves the schedule by what the programme's clock has gained. Needs the hold.
  void followDrift() { schedule.epoch -= program_->drift.take(program_->shaper.time()); }
  /// No datagram leaves that is due at `time` or later, since another process sends those. Needs the hold.
  void stopAt(Ticks time) { until_ = time; }

  struct Burst {
    std::int64_t bytes = 0;
    /// The same, with its mean share of parity in place of the parity that happened to be due.
    std::int64_t meanBytes = 0;
    /// When the datagram after it is due.
    Ticks next{};
    /// A cap ended it early, or let nothing through.
    bool isCapped = false;
  };
  /// Adds the datagrams from the one at `due` up to `horizon`, as one message where the socket can segment it.
  Burst addBurst(Batch& batch, Ticks due, Ticks horizon, Ticks now);
  /// Remembers how far the bursts have come, for `publish`.
  void mark() { program_->mark(); }

  /// Counts a message after it was sent.
  void count(const Message& message);
  /// Publishes the last mark, once all that was added before it has been sent.
  void publish();
  /// The kernel may still read bytes of the programme's runs.
  [[nodiscard]] bool awaitsCompletion() const { return zeroCopy_.has_value(); }

  /// Each step starts loading what the next one reads. They need no hold.
  void prefetch() const { prefetchBytes(this, sizeof *this); }
  void prefetchProgram() const {
    program_->prefetch();
    if (fec_) {
      prefetchBytes(fec_.get(), sizeof *fec_);
    }
  }
  void prefetchRun() const { program_->shaper.prefetchRun(); }
  void prefetchPackets() const {
    program_->shaper.prefetchPackets(schedule.burst);
    if (fec_) {
      fec_->prefetch(lastDatagrams_);
    }
  }

  /// The sequence number of the next RTP datagram. Needs the hold.
  [[nodiscard]] std::uint16_t rtpSequence() const { return rtp_ ? rtp_->sequence : 0; }
  [[nodiscard]] Sender* sender() const { return sender_; }
  [[nodiscard]] Host& host() const { return *host_; }
  /// In bytes of UDP payload a second.
  [[nodiscard]] std::int64_t bookedDemand() const { return demandOf(datagramBytes(), policer_.interval()); }
  [[nodiscard]] std::int64_t datagramBytes() const { return static_cast<std::int64_t>(datagramBytes_); }

  /// In bytes a second. Packets that are due at one instant count as if a fast link had parted them.
  static std::int64_t demandOf(std::int64_t bytes, Ticks time) {
    return bytes * Ticks::period::den /
           std::max<Ticks>(time, std::chrono::microseconds{1} * (1 + bytes / 1024)).count();
  }

  /// What the scheduler keeps of an output. It goes with it to another pacer.
  struct Schedule {
    /// Links the outputs that wait for their pacer to take them.
    Output* next = nullptr;
    /// The monotonic time of the output's time zero, once a pacer has taken it.
    Ticks epoch{};
    /// In place of the time at which that is: it goes on with another process's schedule.
    std::optional<Ticks> agreedEpoch;
    Ticks notBefore{};
    /// How much leaves together, and when that is next brought in line with the pacer's.
    Ticks burst{};
    Ticks burstUntil{};
    /// The first burst is shortened to this, so that outputs which start together do not stay together.
    std::optional<Ticks> firstBurst;
    /// The rate of its last burst, in bytes a second, as its host's queue counts it.
    std::int64_t demand = 0;
    /// It is late because of a cap, and not of its pacer.
    bool isCapped = false;
  } schedule;

  struct Status {
    Published<std::int64_t> sentBytes;
    Published<std::int64_t> sentDatagrams;
    /// Set by JavaScript. The pacer answers with `isRetired`, and never touches the output again.
    Published<bool> isStopped;
    Published<bool> isRetired;
    Published<int> error;
    Published<std::int64_t> errors;
    Published<std::int64_t> droppedDatagrams;
    /// How far slips have moved the schedule.
    Published<std::int64_t> slippedTicks;
    /// How often a cap has kept it late while it was above its booking.
    Published<std::int64_t> capDelays;
  } status;

private:
  /// The kernel reads runs from `firstRun` on until the sender has `awaited` completions, and then from `nextRun` until
  /// it has `latest`.
  struct ZeroCopy {
    std::uint32_t awaited = 0;
    std::uint32_t latest = 0;
    RunId firstRun = 0;
    RunId nextRun = 0;
  };

  void addDatagram(GatherList& list, Message& message, Ticks due, bool groupsParity);
  void addParity(Batch& batch, Burst& burst, Ticks now);
  [[nodiscard]] bool segments() const { return sender_ != nullptr && sender_->segments(); }

  Program* program_;
  Sender* sender_ = nullptr;
  Host* host_ = nullptr;
  std::optional<Rtp> rtp_;
  std::size_t datagramBytes_;
  std::unique_ptr<FecEncoder> fec_;
  std::size_t lastDatagrams_ = 1;
  std::optional<ZeroCopy> zeroCopy_;
  Ticks until_ = kNever;
  Address address_;
  HeaderTemplate headerTemplate_;
  Policer policer_;
};

} // namespace slicecast
