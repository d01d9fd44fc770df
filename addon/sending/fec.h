#pragma once

#include "sending/header_template.h"
#include "shaping/gather_list.h"

#include <vector>

namespace slicecast {

/// The size of an FEC matrix: L and D in the standard.
struct FecMatrix {
  std::int64_t columns = 0;
  std::int64_t rows = 0;
};

/// SMPTE 2022-1: parity over the columns and the rows of a matrix of RTP datagrams.
///
/// A row's parity must leave within one row of its last datagram, and a column's between one row and one matrix after
/// its last. Each encoder picks its own places in those spans, so that streams which start together do not send theirs
/// together.
class FecEncoder {
public:
  /// What a parity datagram is longer than those that it protects.
  static constexpr std::size_t kHeaderBytes = 16;

  /// The parity of the columns, or of the rows: an RTP stream of its own.
  class Flow {
  public:
    Address address;
    HeaderTemplate headerTemplate;

  private:
    friend FecEncoder;
    struct Recovery {
      std::uint32_t timestamp = 0;
      std::uint16_t length = 0;
    };
    /// Those being added up, and as many again that wait to be sent.
    std::vector<Recovery> recoveries_;
    std::vector<std::uint8_t> payloads_;
    /// How many have been sent, and how many should have been by now.
    std::int64_t sent_ = 0;
    std::int64_t due_ = 0;
  };

  /// The first datagram has the number `sequence`. `phase` is any random number.
  FecEncoder(FecMatrix matrix, std::size_t payloadBytes, std::uint16_t sequence, std::uint32_t phase);

  /// Columns go two ports above the stream's, and rows four.
  void connect(const Address& to);

  /// Adds the stream's next datagram, whose payload is the last `bytes` of `payload`. No parity may be due.
  /// `inGroups` holds parity back for as long as is allowed, so that several datagrams of it can share a message.
  void add(const Payload& payload, std::size_t bytes, std::uint32_t timestamp, bool inGroups);
  /// A group of columns leaves here, where it cuts no burst of the stream short.
  void endBurst(bool inGroups);
  /// Makes all parity due that is complete, since no datagram follows for now.
  void finish();

  [[nodiscard]] bool isDue() const { return isDue(columns_) || isDue(rows_); }
  [[nodiscard]] static bool isDue(const Flow& flow) { return flow.sent_ < flow.due_; }
  [[nodiscard]] std::array<Flow*, 2> flows() { return {&rows_, &columns_}; }
  /// Writes a flow's next datagram, which must be due.
  void write(Flow& flow, GatherList& list);

  /// The most parity datagrams that fall due at once.
  [[nodiscard]] std::size_t mostDue() const { return static_cast<std::size_t>(matrix_.columns) + 2; }
  /// What so many bytes of the stream come to in the long run, with their parity.
  [[nodiscard]] std::int64_t withParity(std::int64_t bytes) const {
    return bytes + bytes / matrix_.columns + bytes / matrix_.rows;
  }
  /// Starts loading the parity that the next datagrams go into.
  void prefetch(std::size_t datagrams) const;

private:
  [[nodiscard]] std::size_t rowSlot() const { return static_cast<std::size_t>(added_ / matrix_.columns % 2); }
  [[nodiscard]] std::size_t columnSlot() const;
  [[nodiscard]] std::span<std::uint8_t> payloadOf(Flow& flow, std::size_t slot) const;
  /// Datagrams since the end of the matrix whose columns are sent next; negative before it.
  [[nodiscard]] std::int64_t sinceMatrix() const;
  void schedule(bool inGroups);
  void releaseColumns();

  FecMatrix matrix_;
  std::size_t payloadBytes_;
  std::uint16_t firstSequence_;
  std::int64_t phase_;
  std::int64_t added_ = 0;
  std::uint32_t timestamp_ = 0;
  Flow columns_;
  Flow rows_;
};

} // namespace slicecast
