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
  int takeComplaint(std::uint16_t port) {
    Complaint& complaint = complaints_[port % complaints_.size()];
    return hasHadComplaints_ && complaint.port == port ? std::exchange(complaint.error, 0) : 0;
  }

  /// Zero-copy messages that were sent, and how many of them, counting from the first, the kernel has let go of.
  [[nodiscard]] std::uint32_t lent() const { return lent_; }
  [[nodiscard]] bool hasReturned(std::uint32_t count) const {
    return static_cast<std::int32_t>(returned_ - count) >= 0;
  }

private:
  static constexpr std::uint32_t kMostLent = 1024;
  struct Complaint {
    std::uint16_t port;
    int error;
  };

  [[nodiscard]] bool lends(const Message& message) const;
  void sendAlike(std::span<Message> messages, std::span<mmsghdr> headers, bool lending);
  void fail(Message& message, int error);
  void sendApart(Message& message);
  /// Reads the kernel's reports: ICMP errors, zero-copy completions and echoes.
  void readReports();
  void noteReturned(std::uint32_t first, std::uint32_t last);

  Descriptor socket_;
  Published<bool> segments_;
  bool zeroCopy_;
  int bufferBytes_ = 0;
  bool hasHadComplaints_ = false;
  Message* traced_ = nullptr;
  std::uint32_t lent_ = 0;
  std::uint32_t returned_ = 0;
  std::bitset<kMostLent> returnedEarly_;
  std::array<Complaint, 128> complaints_{};
};

} // namespace slicecast
