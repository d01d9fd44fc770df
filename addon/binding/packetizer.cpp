#include "binding/module.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace slicecast {
namespace {

constexpr std::size_t kHeaderBytes = 4;
constexpr std::size_t kPayloadBytes = kPacketBytes - kHeaderBytes;
constexpr std::size_t kFlagsAt = 5;
constexpr std::size_t kFlagsAndPcrBytes = 7;
constexpr std::size_t kPieceFields = 3;
constexpr std::size_t kRunFields = 4;
/// Samples come from memory that is in no CPU cache, and their packets go to such memory.
constexpr std::size_t kPrefetchBytes = 1024;
constexpr std::size_t kLineBytes = 64;

using Region = std::span<std::uint8_t>;

void require(Napi::Env env, bool holds) {
  if (!holds) {
    throw Napi::RangeError::New(env, "the plan reaches outside its sources or its targets");
  }
}

Region within(Napi::Env env, Region bytes, std::size_t at, std::size_t size) {
  require(env, at <= bytes.size() && size <= bytes.size() - at);
  return bytes.subspan(at, size);
}

/// A place in some regions that stand end to end.
class Cursor {
public:
  Cursor(Napi::Env env, std::vector<Region> regions) : env_(env), regions_(std::move(regions)) {
    for (const Region region : regions_) {
      ends_.push_back(region.size() + (ends_.empty() ? 0 : ends_.back()));
    }
  }

  void seek(std::size_t offset) {
    next_ = static_cast<std::size_t>(std::ranges::upper_bound(ends_, offset) - ends_.begin());
    rest_ = {};
    if (next_ < regions_.size()) {
      rest_ = regions_[next_].last(ends_[next_] - offset);
      ++next_;
    }
  }

  [[nodiscard]] bool hasInOneRegion(std::size_t size) const { return rest_.size() >= size; }

  /// The next `most` bytes, or fewer where a region ends.
  Region take(std::size_t most) {
    while (rest_.empty()) {
      require(env_, next_ < regions_.size());
      rest_ = regions_[next_++];
    }
    const Region taken = rest_.first(std::min(most, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }

  void prefetch() const {
    if (rest_.size() >= kPrefetchBytes + kPacketBytes) {
      for (std::size_t at = kPrefetchBytes; at < kPrefetchBytes + kPacketBytes; at += kLineBytes) {
        __builtin_prefetch(&rest_[at]);
      }
    }
  }

  void read(Region into) {
    while (!into.empty()) {
      const Region taken = take(into.size());
      std::ranges::copy(taken, into.begin());
      into = into.subspan(taken.size());
    }
  }

  void write(Region from) {
    while (!from.empty()) {
      const Region taken = take(from.size());
      std::ranges::copy(from.first(taken.size()), taken.begin());
      from = from.subspan(taken.size());
    }
  }

private:
  Napi::Env env_;
  std::vector<Region> regions_;
  std::vector<std::size_t> ends_;
  std::size_t next_ = 0;
  Region rest_;
};

struct PacketRun {
  std::size_t size;
  std::uint32_t header;
  Region flagsAndPcr;
};

void writePacket(Region packet, Cursor& payload, const PacketRun& run) {
  packet[0] = static_cast<std::uint8_t>(run.header >> 24U);
  packet[1] = static_cast<std::uint8_t>(run.header >> 16U);
  packet[2] = static_cast<std::uint8_t>(run.header >> 8U);
  packet[3] = static_cast<std::uint8_t>(run.header);
  const std::size_t size = std::min(run.size, kPayloadBytes);
  if (size < kPayloadBytes) {
    std::ranges::fill(packet.subspan(kHeaderBytes, kPayloadBytes - size), 0xff);
    packet[3] |= 0x20U;
    packet[4] = static_cast<std::uint8_t>(kPayloadBytes - size - 1);
    packet[kFlagsAt] = 0;
    std::ranges::copy(run.flagsAndPcr, packet.subspan(kFlagsAt).begin());
  } else if (payload.hasInOneRegion(kPayloadBytes)) {
    payload.prefetch();
    std::memcpy(&packet[kHeaderBytes], payload.take(kPayloadBytes).data(), kPayloadBytes);
    return;
  }
  payload.read(packet.last(size));
}

void writeRun(Cursor& targets, Cursor& payload, PacketRun run) {
  std::array<std::uint8_t, kPacketBytes> split{};
  do {
    const bool isSplit = !targets.hasInOneRegion(kPacketBytes);
    targets.prefetch();
    writePacket(isSplit ? Region{split} : targets.take(kPacketBytes), payload, run);
    if (isSplit) {
      targets.write(split);
    }
    run.header = (run.header & ~0x40000fU) | ((run.header + 1) & 0xfU);
    run.size -= std::min(run.size, kPayloadBytes);
  } while (run.size > 0);
}

std::vector<Region> regionsOf(const Napi::Value& value) {
  require(value.Env(), value.IsArray());
  const auto list = value.As<Napi::Array>();
  std::vector<Region> regions(list.Length());
  for (std::uint32_t at = 0; at < regions.size(); ++at) {
    regions[at] = arrayOf<std::uint8_t>(list.Get(at), napi_uint8_array);
  }
  return regions;
}

void writePackets(Info info) {
  const Napi::Env env = info.Env();
  const Napi::Object plan = objectOf(info[0]);
  const auto sources = regionsOf(plan.Get("sources"));
  require(env, !sources.empty());
  auto fields = arrayOf<std::int32_t>(plan.Get("pieces"), napi_int32_array);
  const auto field = [&fields](std::size_t n) { return static_cast<std::uint32_t>(fields[n]); };
  std::vector<Region> pieces;
  for (std::size_t start = 0; fields.size() >= kPieceFields; fields = fields.subspan(kPieceFields)) {
    require(env, field(0) < sources.size());
    pieces.push_back(within(env, sources[field(0)], field(1), field(2) - start));
    start = field(2);
  }
  Cursor payload(env, std::move(pieces));
  Cursor targets(env, regionsOf(info[1]));
  for (fields = arrayOf<std::int32_t>(plan.Get("runs"), napi_int32_array); fields.size() >= kRunFields;
       fields = fields.subspan(kRunFields)) {
    payload.seek(field(0));
    const Region flagsAndPcr = fields[3] < 0 ? Region{} : within(env, sources[0], field(3), kFlagsAndPcrBytes);
    writeRun(targets, payload, {.size = field(1), .header = field(2), .flagsAndPcr = flagsAndPcr});
  }
}

} // namespace

void definePacketizer(Napi::Object exports) {
  exports.Set("writePackets", Napi::Function::New(exports.Env(), writePackets));
}

} // namespace slicecast
