#pragma once

#include "shaping/gather_list.h"

namespace slicecast {

class Address;
class HeaderTemplate;
class Output;

/// Datagrams of one output that leave together. All but the last are `datagramBytes` long.
struct Message : Payload {
  /// After `zeroCopy`, the kernel refers to its bytes until it reports their completion.
  enum class Way : std::uint8_t { copied, zeroCopy, fastPath };

  Output* output = nullptr;
  Address* to = nullptr;
  HeaderTemplate* headerTemplate = nullptr;
  std::size_t datagrams = 0;
  std::size_t datagramBytes = 0;
  /// The outcome: how much of it the kernel took, why not all, and in which way.
  std::size_t sentBytes = 0;
  std::size_t sentDatagrams = 0;
  int error = 0;
  Way way = Way::copied;

  void noteSent(Way how) {
    sentBytes = bytes;
    sentDatagrams = datagrams;
    way = how;
  }
};

/// The messages of one `sendmmsg`, in fixed space.
class Batch {
public:
  /// What fits in the 64 KiB of one segmented UDP message.
  static constexpr std::size_t kBurstDatagrams = 49;
  static constexpr std::size_t kMostMessages = 32 + kBurstDatagrams;

  /// Whether another burst fits, however it is cut up.
  [[nodiscard]] bool hasRoom() const {
    return messageCount_ + kBurstDatagrams <= kMostMessages && list_.hasRoom(kBurstParts, kBurstBytes);
  }

  /// Begins a message, whose bytes are then added to `list`.
  Message& open(Output* output, Address& to, HeaderTemplate& headerTemplate, std::size_t datagramBytes) {
    Message& message = messages_[messageCount_++];
    message = {{}, output, &to, &headerTemplate, 0, datagramBytes};
    list_.begin(message);
    return message;
  }

  [[nodiscard]] GatherList& list() { return list_; }
  [[nodiscard]] std::span<Message> messages() { return std::span(messages_).first(messageCount_); }
  void clear() {
    messageCount_ = 0;
    list_.clear();
  }

private:
  /// A header and seven packets for each datagram.
  static constexpr std::size_t kBurstParts = kBurstDatagrams * 8;
  static constexpr std::size_t kBurstBytes = std::size_t{64} << 10;

  std::size_t messageCount_ = 0;
  std::array<Message, kMostMessages> messages_{};
  GatherList list_;
};

} // namespace slicecast
