#include "binding/module.h"

#include <algorithm>
#include <cstring>

namespace slicecast {
namespace {

constexpr std::size_t kHeaderBytes = 4;
constexpr std::size_t kPayloadBytes = kPacketBytes - kHeaderBytes;
constexpr std::size_t kRunFields = 5;

struct PacketRun {
  std::size_t to, from, size;
  std::uint32_t header;
  std::uint8_t flags;
};

void write(std::span<std::uint8_t> bytes, PacketRun run) {
  do {
    const auto packet = bytes.subspan(run.to, kPacketBytes);
    const std::size_t size = std::min(run.size, kPayloadBytes);
    packet[0] = static_cast<std::uint8_t>(run.header >> 24U);
    packet[1] = static_cast<std::uint8_t>(run.header >> 16U);
    packet[2] = static_cast<std::uint8_t>(run.header >> 8U);
    packet[3] = static_cast<std::uint8_t>(run.header);
    if (size == kPayloadBytes) {
      std::memcpy(&packet[kHeaderBytes], &bytes[run.from], kPayloadBytes);
    } else {
      std::ranges::fill(packet.subspan(kHeaderBytes, kPayloadBytes - size), 0xff);
      packet[3] |= 0x20U;
      packet[4] = static_cast<std::uint8_t>(kPayloadBytes - size - 1);
      packet[5] = run.flags;
      std::ranges::copy(bytes.subspan(run.from, size), packet.last(size).begin());
    }
    run.header = (run.header & ~0x40000fU) | ((run.header + 1) & 0xfU);
    run.to += kPacketBytes;
    run.from += size;
    run.size -= size;
  } while (run.size > 0);
}

void writeRuns(Info info) {
  const auto bytes = arrayOf<std::uint8_t>(info[0], napi_uint8_array);
  for (auto fields = arrayOf<std::int32_t>(info[1], napi_int32_array); fields.size() >= kRunFields;
       fields = fields.subspan(kRunFields)) {
    const auto field = [&fields](std::size_t n) { return static_cast<std::uint32_t>(fields[n]); };
    const PacketRun run{field(0), field(1), field(2), field(3), static_cast<std::uint8_t>(field(4))};
    const std::size_t packets = std::max<std::size_t>(1, (run.size + kPayloadBytes - 1) / kPayloadBytes);
    if (run.from + run.size > run.to || run.to + (packets * kPacketBytes) > bytes.size()) {
      throw Napi::RangeError::New(info.Env(), "a run lies outside the bytes, or after its packets");
    }
    write(bytes, run);
  }
}

} // namespace

void definePacketizer(Napi::Object exports) { exports.Set("writeRuns", Napi::Function::New(exports.Env(), writeRuns)); }

} // namespace slicecast
