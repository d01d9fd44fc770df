#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace slicecast {

/// Bytes in several places that belong together.
struct Payload {
  std::span<iovec> parts;
  std::size_t bytes = 0;
  /// Some of them are in the gather list, which is reused as soon as they have been sent.
  bool isStaged = false;
};

/// Collects payloads in fixed space. Their bytes stay where they are, or are staged here.
class GatherList {
public:
  static constexpr std::size_t kMostParts = 1568;

  [[nodiscard]] bool hasRoom(std::size_t parts, std::size_t bytes) const {
    return partCount_ + parts <= parts_.size() && stagedBytes_ + bytes <= staging_.size();
  }

  /// What is added from now on belongs to `payload`.
  void begin(Payload& payload) {
    payload = {.parts = std::span(parts_).subspan(partCount_, 0)};
    payload_ = &payload;
  }

  /// Adds bytes that will not change until the payload has been sent.
  void refer(std::span<const std::uint8_t> bytes) {
    Payload& payload = *payload_;
    payload.bytes += bytes.size();
    if (!payload.parts.empty() && bytes.data() == partEnd_) {
      payload.parts.back().iov_len += bytes.size();
    } else {
      // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): iovec has no const form
      parts_[partCount_++] = {const_cast<std::uint8_t*>(bytes.data()), bytes.size()};
      payload.parts = {payload.parts.data(), payload.parts.size() + 1};
    }
    partEnd_ = std::to_address(bytes.end());
  }

  /// Adds room for bytes that the caller writes.
  std::span<std::uint8_t> stage(std::size_t bytes) {
    const auto room = std::span(staging_).subspan(stagedBytes_, bytes);
    stagedBytes_ += bytes;
    refer(room);
    payload_->isStaged = true;
    return room;
  }

  template <std::size_t Bytes> std::span<std::uint8_t, Bytes> stage() { return stage(Bytes).template first<Bytes>(); }

  void clear() { partCount_ = stagedBytes_ = 0; }

private:
  Payload* payload_ = nullptr;
  std::size_t partCount_ = 0;
  std::size_t stagedBytes_ = 0;
  const std::uint8_t* partEnd_ = nullptr;
  std::array<iovec, kMostParts> parts_{};
  std::array<std::uint8_t, std::size_t{256} << 10> staging_{};
};

/// Copies a payload's bytes to `to`, which must have room for them.
inline void gather(const Payload& payload, std::span<std::uint8_t> to) {
  auto next = to.begin();
  for (const iovec& part : payload.parts) {
    next = std::copy_n(static_cast<const std::uint8_t*>(part.iov_base), part.iov_len, next);
  }
}

} // namespace slicecast
