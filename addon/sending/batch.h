#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace slicecast {

class Address;
class Stream;
class HeaderTemplate;

/// Datagrams of one stream that leave together. All but the last are `datagramBytes` long.
struct Message {
  /// While one is `lent`, the kernel still refers to its bytes.
  enum class Way : std::uint8_t { copied, lent, fastPath };

  Stream* stream = nullptr;
  Address* to = nullptr;
  HeaderTemplate* headerTemplate = nullptr;
  std::span<iovec> parts;
  std::size_t bytes = 0;
  std::size_t datagrams = 0;
  std::size_t datagramBytes = 0;
  /// Some of its bytes are in the batch, which is reused as soon as the send returns.
  bool isStaged = false;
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

/// The messages of one `sendmmsg`, in fixed space. Their bytes stay where they are, or are staged here.
class Batch {
public:
  /// What fits in the 64 KiB of one segmented UDP message.
  static constexpr std::size_t kBurstDatagrams = 49;
  static constexpr std::size_t kMostMessages = 32 + kBurstDatagrams;
  static constexpr std::size_t kBurstParts = kBurstDatagrams * 8;
  static constexpr std::size_t kMostParts = 4 * kBurstParts;

  /// Whether another burst fits, however it is cut up.
  [[nodiscard]] bool hasRoom() const {
    return messageCount_ + kBurstDatagrams <= kMostMessages && partCount_ + kBurstParts <= parts_.size() &&
           stagedBytes_ + kBurstBytes <= staging_.size();
  }

  Message& open(Stream* stream, Address& to, HeaderTemplate& headerTemplate, std::size_t datagramBytes) {
    Message& message = messages_[messageCount_++];
    message = {.stream = stream,
               .to = &to,
               .headerTemplate = &headerTemplate,
               .parts = std::span(parts_).subspan(partCount_, 0),
               .datagramBytes = datagramBytes};
    return message;
  }

  /// Adds bytes that will not change until the open message has been sent.
  void refer(std::span<const std::uint8_t> bytes) {
    Message& message = messages_[messageCount_ - 1];
    message.bytes += bytes.size();
    if (!message.parts.empty() && bytes.data() == partEnd_) {
      message.parts.back().iov_len += bytes.size();
    } else {
      // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): iovec has no const form
      parts_[partCount_++] = {const_cast<std::uint8_t*>(bytes.data()), bytes.size()};
      message.parts = {message.parts.data(), message.parts.size() + 1};
    }
    partEnd_ = std::to_address(bytes.end());
  }

  /// Adds room for bytes that the caller writes.
  std::span<std::uint8_t> stage(std::size_t bytes) {
    const auto room = std::span(staging_).subspan(stagedBytes_, bytes);
    stagedBytes_ += bytes;
    refer(room);
    messages_[messageCount_ - 1].isStaged = true;
    return room;
  }

  template <std::size_t Bytes> std::span<std::uint8_t, Bytes> stage() { return stage(Bytes).template first<Bytes>(); }

  [[nodiscard]] std::span<Message> messages() { return std::span(messages_).first(messageCount_); }
  void clear() { messageCount_ = partCount_ = stagedBytes_ = 0; }

private:
  static constexpr std::size_t kBurstBytes = std::size_t{64} << 10;

  std::size_t messageCount_ = 0;
  std::size_t partCount_ = 0;
  std::size_t stagedBytes_ = 0;
  const std::uint8_t* partEnd_ = nullptr;
  std::array<Message, kMostMessages> messages_{};
  std::array<iovec, kMostParts> parts_{};
  std::array<std::uint8_t, 4 * kBurstBytes> staging_{};
};

/// Copies a message's bytes to `to`, which must have room for them.
inline void gather(const Message& message, std::span<std::uint8_t> to) {
  auto next = to.begin();
  for (const iovec& part : message.parts) {
    next = std::copy_n(static_cast<const std::uint8_t*>(part.iov_base), part.iov_len, next);
  }
}

} // namespace slicecast
