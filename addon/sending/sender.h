#pragma once

#include "sending/batch.h"
#include "sending/header_template.h"
#include "system/address.h"
#include "system/descriptor.h"
#include "system/published.h"

#include <sys/socket.h>

#include <bitset>
#include <optional>
#include <utility>

namespace slicecast {

/// What the streams on one socket have in common.
struct Route {
  int family = AF_INET;
  /// The source address and port. For IPv4 multicast the address also picks the interface.
  std::optional<Address> local;
  /// The interface for IPv6 multicast; zero leaves it to the routing table.
  unsigned interface = 0;
  /// Zero leaves the system's.
  int ttl = 0;
  int dscp = 0;
  /// Whether to try UDP segmentation offload.
  bool segments = true;
  /// Whether untouched messages go with MSG_ZEROCOPY.
  bool zeroCopy = false;
};

/// A non-blocking UDP socket that sends batches. Any thread makes it; then one thread at a time sends on it.
class Sender {
public:
  static constexpr int kWantedBufferBytes = 4 << 20;

  /// Throws std::system_error if the socket cannot be made or bound.
  explicit Sender(Route route);

  [[nodiscard]] bool segments() const { return segments_.get(); }
  /// The send buffer that the kernel granted.
  [[nodiscard]] int bufferBytes() const { return bufferBytes_; }

  /// Sends each message, and writes its outcome into it. Never waits.
  void send(std::span<Message> messages);
  /// Sends one, and shows its header template what the stack made of it.
  void sendTraced(Message& message);

  /// The errno of the latest ICMP error about this port, once; else zero.
  int takeIcmpError(std::uint16_t port) {
    IcmpError& latest = icmpErrors_[port % icmpErrors_.size()];
    return hasHadIcmpErrors_ && latest.port == port ? std::exchange(latest.error, 0) : 0;
  }

  /// Zero-copy messages that were sent, and whether the kernel has let go of so many, counting from the first.
  [[nodiscard]] std::uint32_t zeroCopySends() const { return zeroCopySends_; }
  [[nodiscard]] bool hasCompleted(std::uint32_t count) const {
    return static_cast<std::int32_t>(completed_ - count) >= 0;
  }
  /// Reads the completions that have come, if any are awaited. `send` does so too.
  void readCompletions();

private:
  static constexpr std::uint32_t kMostAwaited = 1024;
  struct IcmpError {
    std::uint16_t port;
    int error;
  };

  [[nodiscard]] bool usesZeroCopy(const Message& message) const;
  void sendAlike(std::span<Message> messages, std::span<mmsghdr> headers, bool isZeroCopy);
  void noteZeroCopySends(int sent, bool hasFailed);
  void fail(Message& message, int error);
  void sendApart(Message& message);
  /// Reads the kernel's reports: ICMP errors, zero-copy completions and echoes.
  void readReports();
  void noteCompleted(std::uint32_t first, std::uint32_t last);

  Descriptor socket_;
  Published<bool> segments_;
  bool zeroCopy_;
  int bufferBytes_ = 0;
  bool hasHadIcmpErrors_ = false;
  Message* traced_ = nullptr;
  Ticks copiesUntil_{};
  std::uint32_t zeroCopySends_ = 0;
  std::uint32_t completed_ = 0;
  std::bitset<kMostAwaited> completedEarly_;
  std::array<IcmpError, 128> icmpErrors_{};
};

} // namespace slicecast
