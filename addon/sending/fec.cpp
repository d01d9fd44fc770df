#include "sending/fec.h"

#include "sending/rtp.h"
#include "system/prefetch.h"

#include <utility>

namespace slicecast {
namespace {

constexpr std::uint8_t kFecPayloadType = 96;
constexpr std::int64_t kExtendedHeader = 0x80;
constexpr std::int64_t kRowDirection = 0x40;

// NOLINTBEGIN(*-pointer-arithmetic): only pointers can promise not to overlap, which lets the loop use vectors
void addTo(std::uint8_t* __restrict row, std::uint8_t* __restrict column, const std::uint8_t* __restrict bytes,
           std::size_t count) {
  for (std::size_t at = 0; at < count; ++at) {
    row[at] ^= bytes[at];
    column[at] ^= bytes[at];
  }
}
// NOLINTEND(*-pointer-arithmetic)

} // namespace

FecEncoder::FecEncoder(FecMatrix matrix, std::size_t payloadBytes, std::uint16_t sequence, std::uint32_t phase)
    : matrix_(matrix), payloadBytes_(payloadBytes), firstSequence_(sequence), phase_(phase) {
  columns_.recoveries_.resize(2 * static_cast<std::size_t>(matrix.columns));
  rows_.recoveries_.resize(2);
  for (Flow* flow : flows()) {
    flow->payloads_.resize(flow->recoveries_.size() * payloadBytes);
  }
}

void FecEncoder::connect(const Address& to) {
  columns_.address = to.withPort(static_cast<std::uint16_t>(to.port() + 2));
  rows_.address = to.withPort(static_cast<std::uint16_t>(to.port() + 4));
}

std::size_t FecEncoder::columnSlot() const {
  const auto [columns, rows] = matrix_;
  return static_cast<std::size_t>(added_ / (columns * rows) % 2 * columns + added_ % columns);
}

std::span<std::uint8_t> FecEncoder::payloadOf(Flow& flow, std::size_t slot) const {
  return std::span(flow.payloads_).subspan(slot * payloadBytes_, payloadBytes_);
}

void FecEncoder::add(const Payload& payload, std::size_t bytes, std::uint32_t timestamp, bool inGroups) {
  const std::size_t row = rowSlot();
  const std::size_t column = columnSlot();
  for (Flow::Recovery* recovery : {&rows_.recoveries_[row], &columns_.recoveries_[column]}) {
    recovery->timestamp ^= timestamp;
    recovery->length ^= static_cast<std::uint16_t>(bytes);
  }
  for (auto part = payload.parts.rbegin(); bytes > 0; ++part) {
    const std::span whole(static_cast<const std::uint8_t*>(part->iov_base), part->iov_len);
    const auto piece = whole.last(std::min(whole.size(), bytes));
    bytes -= piece.size();
    addTo(&payloadOf(rows_, row)[bytes], &payloadOf(columns_, column)[bytes], piece.data(), piece.size());
  }
  timestamp_ = timestamp;
  ++added_;
  schedule(inGroups);
}

void FecEncoder::schedule(bool inGroups) {
  const auto [columns, rows] = matrix_;
  // Rows go in pairs. Every other encoder sends its first alone, so that their pairs end at different rows.
  const bool waitsForPair = inGroups && (rows_.sent_ + phase_) % 2 == 0;
  if (added_ - (rows_.sent_ + 1) * columns >=
      (inGroups ? columns * static_cast<int>(waitsForPair) : phase_ % columns)) {
    rows_.due_ = added_ / columns;
  }
  if (sinceMatrix() >= columns * (inGroups ? rows - 1 : rows)) {
    releaseColumns();
  } else if (!inGroups && sinceMatrix() > columns_.sent_ % columns * rows + phase_ % rows) {
    ++columns_.due_;
  }
}

std::int64_t FecEncoder::sinceMatrix() const {
  return added_ - (columns_.sent_ / matrix_.columns + 1) * matrix_.columns * matrix_.rows;
}

/// Makes the columns of the oldest complete matrix due, if there is one.
void FecEncoder::releaseColumns() {
  if (sinceMatrix() >= 0) {
    columns_.due_ = (columns_.sent_ / matrix_.columns + 1) * matrix_.columns;
  }
}

void FecEncoder::endBurst(bool inGroups) {
  if (inGroups && sinceMatrix() >= matrix_.columns + phase_ / 2 % (matrix_.columns * (matrix_.rows - 2))) {
    releaseColumns();
  }
}

void FecEncoder::finish() {
  rows_.due_ = added_ / matrix_.columns;
  releaseColumns();
}

void FecEncoder::write(Flow& flow, GatherList& list) {
  const auto [columns, rows] = matrix_;
  const bool isRow = &flow == &rows_;
  const std::int64_t number = flow.sent_++;
  const std::int64_t first = isRow ? number * columns : number / columns * columns * rows + number % columns;
  const std::int64_t count = isRow ? columns : rows;
  const std::size_t slot = static_cast<std::size_t>(number) % flow.recoveries_.size();
  const Flow::Recovery recovery = std::exchange(flow.recoveries_[slot], {});

  writeRtpHeader(list.stage<kRtpHeaderBytes>(), kFecPayloadType,
                 {.ssrc = 0, .sequence = static_cast<std::uint16_t>(number), .timestamp = timestamp_});
  const auto header = list.stage<kHeaderBytes>();
  writeBigEndian(header.first<2>(), firstSequence_ + first);
  writeBigEndian(header.subspan<2, 2>(), recovery.length);
  writeBigEndian(header.subspan<4, 4>(), (kExtendedHeader | (count % 2 * kMp2tPayloadType)) << 24);
  writeBigEndian(header.subspan<8, 4>(), recovery.timestamp);
  writeBigEndian(header.last<4>(), ((isRow ? kRowDirection : 0) << 24) | ((isRow ? 1 : columns) << 16) | (count << 8));
  const auto payload = payloadOf(flow, slot);
  std::ranges::copy(payload, list.stage(payloadBytes_).begin());
  std::ranges::fill(payload, 0);
}

void FecEncoder::prefetch(std::size_t datagrams) const {
  const auto rest = std::span(columns_.payloads_).subspan(columnSlot() * payloadBytes_);
  prefetchBytes(&rows_.payloads_[rowSlot() * payloadBytes_], payloadBytes_);
  prefetchBytes(rest.data(), std::min(rest.size(), datagrams * payloadBytes_));
  prefetchLine(&columns_.recoveries_[columnSlot()]);
  prefetchLine(rows_.recoveries_.data());
}

} // namespace slicecast
