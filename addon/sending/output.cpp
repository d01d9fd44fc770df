#include "sending/output.h"

namespace slicecast {

void Output::protect(FecMatrix matrix) {
  if (!rtp_ || sender_ != nullptr) {
    throw std::logic_error("FEC needs RTP, and an output that is not connected yet");
  }
  fec_ = std::make_unique<FecEncoder>(matrix, datagramBytes_ - kRtpHeaderBytes, rtp_->sequence, rtp_->ssrc);
}

void Output::connect(Sender& sender, Host& host, const Address& to, BookedRate booked) {
  sender_ = &sender;
  host_ = &host;
  address_ = to;
  policer_ = Policer(std::move(booked), datagramBytes_ + (fec_ ? FecEncoder::kHeaderBytes : 0));
  if (fec_) {
    fec_->connect(to);
  }
}

Output::Burst Output::addBurst(Batch& batch, Ticks due, Ticks horizon, Ticks now) {
  Burst burst{.next = due};
  std::size_t room = Batch::kBurstDatagrams;
  if (fec_) {
    // What a cap held back last time goes first. Parity is larger, so one datagram fewer fits.
    addParity(batch, burst, now);
    room -= 1 + fec_->mostDue() + static_cast<std::size_t>(burst.bytes / datagramBytes());
  }
  const bool asOneMessage = segments();
  // A group of parity would run ahead of the booked rate, and a cap could then delay it.
  const bool groupsParity = asOneMessage && schedule.burst > Ticks::zero() && !policer_.hasCaps();
  Message* message = nullptr;
  std::size_t count = 0;
  for (; count < room && burst.next <= horizon && !(fec_ && fec_->isDue()); ++count) {
    if (!policer_.admits(now, schedule.epoch + burst.next)) {
      burst.isCapped = true;
      break;
    }
    if (message == nullptr || !asOneMessage) {
      message = &batch.open(this, address_, headerTemplate_, datagramBytes_);
    }
    addDatagram(batch.list(), *message, burst.next, groupsParity);
    burst.next = this->due();
  }
  burst.meanBytes = static_cast<std::int64_t>(count) * datagramBytes();
  burst.bytes += burst.meanBytes;
  if (fec_) {
    lastDatagrams_ = count;
    burst.meanBytes = fec_->withParity(burst.meanBytes);
    fec_->endBurst(groupsParity);
    if (burst.next >= kNever) {
      fec_->finish();
    }
    addParity(batch, burst, now);
  }
  return burst;
}

void Output::addDatagram(GatherList& list, Message& message, Ticks due, bool groupsParity) {
  ++message.datagrams;
  if (!rtp_) {
    program_->shaper.shape(list);
    return;
  }
  const auto timestamp = static_cast<std::uint32_t>(rtp_->timestamp + due / Stamp{1});
  writeRtpHeader(list.stage<kRtpHeaderBytes>(), kMp2tPayloadType,
                 {.ssrc = rtp_->ssrc, .sequence = rtp_->sequence++, .timestamp = timestamp});
  const std::size_t before = message.bytes;
  program_->shaper.shape(list);
  if (fec_) {
    fec_->add(message, message.bytes - before, timestamp, groupsParity);
  }
}

void Output::addParity(Batch& batch, Burst& burst, Ticks now) {
  const std::size_t bytes = datagramBytes_ + FecEncoder::kHeaderBytes;
  for (FecEncoder::Flow* flow : fec_->flows()) {
    for (Message* message = nullptr; FecEncoder::isDue(*flow); ++message->datagrams) {
      if (!policer_.admits(now, now + policer_.interval())) {
        burst.isCapped = true;
        return;
      }
      if (message == nullptr || !segments()) {
        message = &batch.open(this, flow->address, flow->headerTemplate, bytes);
      }
      fec_->write(*flow, batch.list());
      burst.bytes += static_cast<std::int64_t>(bytes);
    }
  }
}

void Output::count(const Message& message) {
  if (message.to == &address_) {
    status.sentBytes.add(static_cast<std::int64_t>(message.sentBytes));
    status.sentDatagrams.add(static_cast<std::int64_t>(message.sentDatagrams));
  }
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
