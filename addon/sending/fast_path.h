#pragma once

#include "sending/sender.h"

namespace slicecast {

/// Sends messages past the kernel's IP stack, on a packet socket, with the headers that the stack gave the stream.
///
/// At least once a second, one message of each stream takes the ordinary way, and the kernel echoes what it made of it.
/// So routes, ARP, the MTU and the firewall still decide. A stream with no plain echo keeps to the ordinary way.
/// One thread alone sends on it.
class FastPath {
public:
  /// Throws std::system_error without CAP_NET_RAW.
  FastPath();

  /// As `Sender::send`, through which goes whatever cannot go here.
  void send(std::span<Message> messages, Sender& sender, Ticks now);

private:
  /// Linux's `virtio_net_hdr`, whose own header is not valid C++, and then the frame's headers.
  struct Lead {
    std::uint8_t flags;
    std::uint8_t segmentation;
    std::uint16_t linearBytes;
    std::uint16_t segmentBytes;
    std::uint16_t checksumFrom;
    std::uint16_t checksumAt;
    std::array<std::uint8_t, Echo::kBytes> headers;
  };

  void trace(Message& message, Sender& sender, Ticks now);
  /// Sends the first messages, which have header templates, and returns how many it is done with.
  std::size_t follow(std::span<Message> messages, Sender& sender);

  Descriptor socket_;
  std::int64_t traces_ = 0;
  std::array<Lead, Batch::kMostMessages> leads_{};
  std::array<iovec, Batch::kMostMessages + GatherList::kMostParts> parts_{};
};

} // namespace slicecast
