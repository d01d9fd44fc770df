#pragma once

#include "shaping/packet.h"

namespace slicecast {

inline constexpr std::size_t kRtpHeaderBytes = 12;
inline constexpr std::uint8_t kMp2tPayloadType = 33;

/// The values of an RTP header (RFC 2250, section 2).
struct Rtp {
  std::uint32_t ssrc = 0;
  std::uint16_t sequence = 0;
  std::uint32_t timestamp = 0;
};

inline void writeRtpHeader(std::span<std::uint8_t, kRtpHeaderBytes> header, std::uint8_t payloadType, const Rtp& rtp) {
  constexpr std::int64_t kVersion = 0x8000;
  writeBigEndian(header.first<4>(), ((kVersion | payloadType) << 16) | rtp.sequence);
  writeBigEndian(header.subspan<4, 4>(), rtp.timestamp);
  writeBigEndian(header.last<4>(), rtp.ssrc);
}

} // namespace slicecast
