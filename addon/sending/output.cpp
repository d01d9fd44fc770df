#include "sending/output.h"

namespace slicecast {
namespace {

constexpr std::int64_t kRtpVersionAndMp2t = 0x8000 | 33;

void writeRtpHeader(std::span<std::uint8_t, kRtpHeaderBytes> header, Rtp& rtp, Ticks due) {
  writeBigEndian(header.first<4>(), (kRtpVersionAndMp2t << 16) | rtp.sequence++);
  writeBigEndian(header.subspan<4, 4>(), rtp.timestamp + due / Stamp{1});
  writeBigEndian(header.last<4>(), rtp.ssrc);
}

} // namespace

void Output::connect(Sender& sender, Host& host, const Address& to, BookedRate booked) {
  sender_ = &sender;
  host_ = &host;
  address_ = to;
  policer_ = Policer(std::move(booked), datagramBytes_);
}

Output::Burst Output::addBurst(Batch& batch, Ticks due, Ticks horizon, Ticks now) {
  const bool asOneMessage = sender_ != nullptr && sender_->segments();
  Burst burst{.next = due};
  Message* message = nullptr;
  for (std::size_t count = 0; count < Batch::kBurstDatagrams && burst.next <= horizon; ++count) {
    if (!policer_.admits(now, schedule.epoch + burst.next)) {
      burst.isCapped = true;
      break;
    }
    if (message == nullptr || !asOneMessage) {
      message = &batch.open(this, address_, headerTemplate_, datagramBytes_);
    }
    if (rtp_) {
      writeRtpHeader(batch.list().stage<kRtpHeaderBytes>(), *rtp_, burst.next);
    }
    program_->shaper.shape(batch.list());
    ++message->datagrams;
    burst.bytes += datagramBytes();
    burst.next = program_->shaper.due();
  }
  return burst;
}

void Output::count(const Message& message) {
  status.sentBytes.add(static_cast<std::int64_t>(message.sentBytes));
  status.sentDatagrams.add(static_cast<std::int64_t>(message.sentDatagrams));
  int error = message.error;
  if (sender_ != nullptr && error == 0) {
    error = sender_->takeIcmpError(address_.port());
  }
  if (error != 0) {
    status.error.set(error);
    status.errors.add(1);
    status.droppedDatagrams.add(static_cast<std::int64_t>(message.datagrams - message.sentDatagrams));
  }
  if (sender_ != nullptr && message.way == Message::Way::zeroCopy) {
    const std::uint32_t sends = sender_->zeroCopySends();
    if (!zeroCopy_) {
      zeroCopy_ = {.awaited = sends, .firstRun = program_->status.firstRunInUse.get(), .nextRun = program_->marked.run};
    }
    zeroCopy_->latest = sends;
  }
}

void Output::publish() {
  const RunId shaped = program_->marked.run;
  if (zeroCopy_ && sender_->hasCompleted(zeroCopy_->awaited)) {
    const ZeroCopy was = *zeroCopy_;
    zeroCopy_.reset();
    if (was.awaited != was.latest) {
      zeroCopy_ = {.awaited = was.latest, .latest = was.latest, .firstRun = was.nextRun, .nextRun = shaped};
    }
  }
  program_->publish(zeroCopy_ ? zeroCopy_->firstRun : shaped);
}

} // namespace slicecast
