#include "sending/ceiling.h"

#include "sending/fast_path.h"
#include "shaping/packet.h"

#include <memory>
#include <vector>

namespace slicecast {

Ceiling measureCeiling(const Route& route, Address to, bool onFastPath, std::size_t datagramsPerMessage,
                       std::chrono::duration<double> length) {
  constexpr std::size_t kDatagramBytes = 7 * kPacketBytes;
  const std::vector<std::uint8_t> bytes(datagramsPerMessage * kDatagramBytes, 0xff);
  const auto batch = std::make_unique<Batch>();
  Sender sender(route);
  const auto fastPath = onFastPath ? std::make_unique<FastPath>() : nullptr;
  HeaderTemplate headerTemplate;

  Ceiling ceiling{.cpuTime = -readClock(CLOCK_THREAD_CPUTIME_ID)};
  for (const Ticks start = monotonicNow(); monotonicNow() - start < length; batch->clear()) {
    while (batch->hasRoom()) {
      batch->open(nullptr, to, headerTemplate, kDatagramBytes).datagrams = datagramsPerMessage;
      batch->list().refer(bytes);
    }
    if (fastPath) {
      fastPath->send(batch->messages(), sender, monotonicNow());
    } else {
      sender.send(batch->messages());
    }
    for (const Message& message : batch->messages()) {
      ceiling.bytes += static_cast<std::int64_t>(message.sentBytes);
    }
  }
  ceiling.cpuTime += readClock(CLOCK_THREAD_CPUTIME_ID);
  return ceiling;
}

} // namespace slicecast
