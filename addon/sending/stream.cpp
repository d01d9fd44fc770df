#include "sending/stream.h"

namespace slicecast {
namespace {

constexpr std::int64_t kRtpVersionAndMp2t = 0x8000 | 33;

void writeRtpHeader(std::span<std::uint8_t, kRtpHeaderBytes> header, Rtp& rtp, Ticks due) {
  writeBigEndian(header.first<4>(), (kRtpVersionAndMp2t << 16) | rtp.sequence++);
  writeBigEndian(header.subspan<4, 4>(), rtp.timestamp + due / Stamp{1});
  writeBigEndian(header.last<4>(), rtp.ssrc);
}

} // namespace

Ticks Stream::shapeBurst(Batch& batch, Ticks due, Ticks horizon, bool asOneMessage) {
  Message* message = nullptr;
  for (std::size_t count = 0; count < Batch::kBurstDatagrams && due <= horizon; ++count) {
    if (message == nullptr || !asOneMessage) {
      message = &batch.open(this, schedule.address, schedule.headerTemplate, datagramBytes_);
    }
    if (rtp_) {
      writeRtpHeader(batch.stage<kRtpHeaderBytes>(), *rtp_, due);
    }
    shaper.shape(batch);
    ++message->datagrams;
    due = shaper.due();
  }
  return due;
}

void Stream::mark() {
  schedule.shapedRun = shaper.run().id;
  schedule.shapedState = shaper.state();
  schedule.shapedTime = shaper.time();
}

void Stream::publish() {
  if (schedule.hasLoan && schedule.sender->hasReturned(schedule.loan)) {
    status.firstRunInUse.set(schedule.loanRun);
    schedule.hasLoan = schedule.loan != schedule.latestLoan;
    schedule.loan = schedule.latestLoan;
    schedule.loanRun = schedule.shapedRun;
  }
  if (!schedule.hasLoan) {
    status.firstRunInUse.set(schedule.shapedRun);
  }
  status.ticks.set(schedule.shapedTime.count());
  status.state.set(schedule.shapedState);
}

void Stream::count(const Message& message) {
  status.sentBytes.add(static_cast<std::int64_t>(message.sentBytes));
  status.sentDatagrams.add(static_cast<std::int64_t>(message.sentDatagrams));
  int error = message.error;
  if (schedule.sender != nullptr && error == 0) {
    error = schedule.sender->takeComplaint(schedule.address.port());
  }
  if (error != 0) {
    status.error.set(error);
    status.errors.add(1);
    status.droppedDatagrams.add(static_cast<std::int64_t>(message.datagrams - message.sentDatagrams));
  }
  if (schedule.sender != nullptr && message.way == Message::Way::lent) {
    schedule.latestLoan = schedule.sender->lent();
    if (!std::exchange(schedule.hasLoan, true)) {
      schedule.loan = schedule.latestLoan;
      schedule.loanRun = schedule.shapedRun;
    }
  }
}

} // namespace slicecast
