// The fields of a transport packet that the shaper reads and patches (ISO 13818-1, 2.4.3).
#pragma once

#include "system/ticks.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace slicecast {

inline constexpr std::size_t kPacketBytes = 188;
using Pid = std::uint16_t;
inline constexpr Pid kNullPid = 0x1fff;

using Packet = std::span<std::uint8_t, kPacketBytes>;
using PacketView = std::span<const std::uint8_t, kPacketBytes>;

inline Pid pidOf(PacketView packet) { return static_cast<Pid>(((packet[1] & 0x1f) << 8) | packet[2]); }
inline bool startsUnit(PacketView packet) { return (packet[1] & 0x40) != 0; }
inline bool hasPayload(PacketView packet) { return (packet[3] & 0x10) != 0; }
inline bool hasAdaptation(PacketView packet) { return (packet[3] & 0x20) != 0; }
inline unsigned counterOf(PacketView packet) { return packet[3] & 0x0fU; }
inline bool hasPcr(PacketView packet) { return hasAdaptation(packet) && packet[4] >= 7 && (packet[5] & 0x10) != 0; }

inline void setPid(Packet packet, Pid pid) {
  packet[1] = static_cast<std::uint8_t>((packet[1] & 0xe0) | (pid >> 8));
  packet[2] = static_cast<std::uint8_t>(pid);
}

inline void setCounter(Packet packet, unsigned counter) {
  packet[3] = static_cast<std::uint8_t>((packet[3] & 0xf0U) | (counter & 0x0fU));
}

inline void setDiscontinuity(Packet packet, bool flagged) {
  if (hasAdaptation(packet) && packet[4] > 0) {
    packet[5] = static_cast<std::uint8_t>((packet[5] & 0x7f) | (flagged ? 0x80 : 0));
  }
}

inline std::int64_t readBigEndian(std::span<const std::uint8_t> bytes) {
  std::int64_t value = 0;
  for (const std::uint8_t byte : bytes) {
    value = (value << 8) | byte;
  }
  return value;
}

inline void writeBigEndian(std::span<std::uint8_t> bytes, std::int64_t value) {
  for (std::size_t at = bytes.size(); at-- > 0; value >>= 8) {
    bytes[at] = static_cast<std::uint8_t>(value);
  }
}

inline Ticks pcrOf(PacketView packet) {
  const std::int64_t field = readBigEndian(packet.subspan<6, 6>());
  return Stamp{field >> 15} + Ticks{field & 0x1ff};
}

inline void setPcr(Packet packet, Ticks time) {
  const Ticks pcr = wrapped(time);
  writeBigEndian(packet.subspan<6, 6>(), ((pcr / Stamp{1}) << 15) | 0x7e00 | (pcr % Stamp{1}).count());
}

/// Takes the PCR out of the adaptation field, which keeps its length.
inline void removePcr(Packet packet) {
  const auto fields = packet.subspan(6, std::min<std::size_t>(packet[4] - 1U, kPacketBytes - 6));
  std::fill(std::shift_left(fields.begin(), fields.end(), 6), fields.end(), 0xff);
  packet[5] &= 0xef;
}

/// Writes a null packet, or on another PID a packet that has room for a PCR and no payload.
inline void writeEmpty(Packet packet, Pid pid) {
  std::ranges::fill(packet, 0xff);
  writeBigEndian(packet.first<4>(), 0x47000000 | (pid << 8) | (pid == kNullPid ? 0x10 : 0x20));
  if (pid != kNullPid) {
    packet[4] = kPacketBytes - 5;
    packet[5] = 0x10;
  }
}

inline constexpr std::size_t kStampBytes = 5;

/// Where a packet holds the PTS and the DTS of the PES that it starts. They are equal without a DTS, and zero
/// without either.
struct StampPlaces {
  std::size_t pts = 0;
  std::size_t dts = 0;
};

inline StampPlaces findStamps(PacketView packet) {
  const std::size_t pes = hasAdaptation(packet) ? 5U + packet[4] : 4U;
  const std::size_t pts = pes + 9;
  const bool isClear = (packet[3] & 0xc0) == 0;
  if (!isClear || !hasPayload(packet) || pts + kStampBytes > kPacketBytes ||
      readBigEndian(packet.subspan(pes, 3)) != 1 || (packet[pes + 6] >> 6) != 2 || (packet[pes + 7] & 0x80) == 0) {
    return {};
  }
  const std::size_t dts = (packet[pes + 7] & 0x40) != 0 ? pts + kStampBytes : pts;
  return dts + kStampBytes > kPacketBytes ? StampPlaces{} : StampPlaces{pts, dts};
}

inline Ticks stampAt(PacketView packet, std::size_t at) {
  const std::int64_t field = readBigEndian(packet.subspan(at, kStampBytes));
  return Stamp{(((field >> 33) & 7) << 30) | (((field >> 17) & 0x7fff) << 15) | ((field >> 1) & 0x7fff)};
}

inline void shiftStamp(Packet packet, std::size_t at, Ticks offset) {
  const std::int64_t stamp = wrapped(stampAt(packet, at) + offset) / Stamp{1};
  const std::int64_t prefix = packet[at] >> 4;
  writeBigEndian(packet.subspan(at, kStampBytes), (prefix << 36) | ((stamp >> 30) << 33) |
                                                      (((stamp >> 15) & 0x7fff) << 17) | ((stamp & 0x7fff) << 1) |
                                                      0x100010001);
}

} // namespace slicecast
