#pragma once

#include "shaping/packet.h"
#include "system/address.h"

#include <array>

namespace slicecast {

/// The start of a frame as the kernel's stack handed it to a device.
struct Echo {
  /// Ethernet, IPv4 without options, and UDP.
  static constexpr std::size_t kBytes = 14 + 20 + 8;

  int interface = 0;
  std::array<std::uint8_t, kBytes> headers{};
};

/// The device and the headers that the stack last gave a stream's datagrams, so that later ones can follow them.
class HeaderTemplate {
public:
  static constexpr std::size_t kUdpAt = 34;
  static constexpr std::size_t kChecksumInUdp = 6;

  /// When the stack is next asked.
  Ticks expiresAt{};

  [[nodiscard]] bool isKnown() const { return echo_.interface != 0; }
  [[nodiscard]] int interface() const { return echo_.interface; }
  void forget() { echo_.interface = 0; }

  /// Takes an echo only if it is plainly that of `bytes` sent to `to`: unicast UDP on Ethernet, whole and unwrapped.
  /// Loopback has no hardware address, and a multicast group may have members on this machine.
  void learn(const Echo& echo, Address& to, std::size_t bytes) {
    const std::span frame = echo.headers;
    const bool isUnicast = readBigEndian(frame.first<6>()) != 0 && (frame[0] & 1) == 0;
    const bool isUdp = readBigEndian(frame.subspan<12, 3>()) == 0x080045 && frame[23] == IPPROTO_UDP;
    const bool isWhole = (readBigEndian(frame.subspan<20, 2>()) & 0x3fff) == 0 &&
                         readBigEndian(frame.subspan<16, 2>()) == lengthFrom(kIpAt, bytes);
    const bool isOurs = readBigEndian(frame.subspan<30, 4>()) == ntohl(to.as<sockaddr_in>()->sin_addr.s_addr) &&
                        readBigEndian(frame.subspan<kUdpAt + 2, 2>()) == to.port();
    if (!isUnicast || !isUdp || !isWhole || !isOurs) {
      return;
    }
    echo_ = echo;
    const std::span own = echo_.headers;
    // A datagram that must not be fragmented needs no identification (RFC 6864, 4.1).
    writeBigEndian(own.subspan<16, 6>(), 0x4000);
    writeBigEndian(own.subspan<24, 2>(), 0);
    ipSum_ = sumOf(own.subspan<kIpAt, kUdpAt - kIpAt>());
    pseudoSum_ = sumOf(own.subspan<26, 8>()) + IPPROTO_UDP;
  }

  /// The headers for `bytes` of payload. The UDP checksum is only begun, as a card or the kernel expects it.
  void write(std::span<std::uint8_t, Echo::kBytes> headers, std::size_t bytes) const {
    std::ranges::copy(echo_.headers, headers.begin());
    writeBigEndian(headers.subspan<16, 2>(), lengthFrom(kIpAt, bytes));
    writeBigEndian(headers.subspan<24, 2>(), ~folded(ipSum_ + lengthFrom(kIpAt, bytes)));
    writeBigEndian(headers.subspan<kUdpAt + 4, 2>(), lengthFrom(kUdpAt, bytes));
    writeBigEndian(headers.subspan<kUdpAt + kChecksumInUdp, 2>(), folded(pseudoSum_ + lengthFrom(kUdpAt, bytes)));
  }

private:
  static constexpr std::size_t kIpAt = 14;

  static std::int64_t lengthFrom(std::size_t header, std::size_t bytes) {
    return static_cast<std::int64_t>(Echo::kBytes - header + bytes);
  }

  static std::int32_t sumOf(std::span<const std::uint8_t> words) {
    std::int64_t sum = 0;
    for (std::size_t at = 0; at < words.size(); at += 2) {
      sum += readBigEndian(words.subspan(at, 2));
    }
    return static_cast<std::int32_t>(sum);
  }

  /// The ones' complement sum of RFC 1071, of words that are not all zero.
  static std::int64_t folded(std::int64_t sum) { return (sum - 1) % 0xffff + 1; }

  Echo echo_;
  /// Of the IP header and of UDP's pseudo-header, without their lengths.
  std::int32_t ipSum_ = 0;
  std::int32_t pseudoSum_ = 0;
};

} // namespace slicecast
