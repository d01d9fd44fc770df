#include "sending/forecast.h"

namespace slicecast {
namespace {

/// Far more than any stream has queued. It bounds the work on one that pads without end.
constexpr Ticks kFurthest = std::chrono::seconds{30};

} // namespace

Forecast::Forecast(const Program& stream, const Multiplexer* multiplexer, Ticks until)
    : lastDue_(stream.shaper.time()) {
  Shaper& shaper = copy(stream).shaper;
  if (multiplexer != nullptr) {
    multiplexer_ = multiplexer->copyWith([this](const Program& member) { return &copy(member); });
    shaper.setSlotFiller(*multiplexer_);
  }
  const auto list = std::make_unique<GatherList>();
  Payload payload;
  for (Ticks due = shaper.due(), first = due; due < until; due = shaper.due()) {
    if (due - first > kFurthest) {
      throw std::out_of_range("that time is too far ahead");
    }
    list->clear();
    list->begin(payload);
    shaper.shape(*list);
    lastDue_ = due;
    ++datagrams_;
  }
}

std::int64_t Forecast::packetsOf(const Program& program) const {
  const Program& copied = *copyOf_.at(&program);
  return &copied == &copies_.front() ? datagrams_ * static_cast<std::int64_t>(copied.shaper.shape().packetsPerDatagram)
                                     : multiplexer_->memberOf(copied).packets;
}

Ticks Forecast::originOf(const Program& program) const {
  const Program& copied = *copyOf_.at(&program);
  return &copied == &copies_.front() ? Ticks::zero() : multiplexer_->memberOf(copied).origin;
}

Program& Forecast::copy(const Program& program) {
  Program& copied = copies_.emplace_back(program.shaper.shape());
  copied.shaper = program.shaper;
  copied.drift = program.drift;
  copyOf_[&program] = &copied;
  return copied;
}

} // namespace slicecast
