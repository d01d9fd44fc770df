#include "sending/fast_path.h"

#include <linux/if_ether.h>
#include <linux/if_packet.h>

#include <cerrno>

namespace slicecast {
namespace {

using namespace std::chrono_literals;

constexpr Ticks kLongestTrust = 1s;
constexpr std::uint8_t kNeedsChecksum = 1;
constexpr std::uint8_t kUdpSegments = 5;
/// The kernel has slabs for a frame up to about this size, and they are quicker than its pages.
constexpr std::size_t kMostLinearBytes = 7680;

} // namespace

FastPath::FastPath()
    : socket_(socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
              "fastPath: cannot open a packet socket, which needs CAP_NET_RAW") {
  require(socket_.setOption(SOL_PACKET, PACKET_VNET_HDR, 1), "fastPath: this kernel's packet sockets have no offloads");
  socket_.setOption(SOL_SOCKET, SO_SNDBUF, Sender::kWantedBufferBytes);
}

void FastPath::send(std::span<Message> messages, Sender& sender, Ticks now) {
  while (!messages.empty()) {
    const bool isKnown = messages.front().headerTemplate->isKnown();
    const auto differs = [&](const Message& one) {
      return now >= one.headerTemplate->expiresAt || one.headerTemplate->isKnown() != isKnown;
    };
    const std::span alike(messages.begin(), std::ranges::find_if(messages, differs));
    std::size_t done = std::max<std::size_t>(alike.size(), 1);
    if (alike.empty()) {
      trace(messages.front(), sender, now);
    } else if (isKnown) {
      done = follow(alike, sender);
    } else {
      sender.send(alike);
    }
    messages = messages.subspan(done);
  }
  sender.readCompletions();
}

void FastPath::trace(Message& message, Sender& sender, Ticks now) {
  // Unequal times part the streams that started together.
  message.headerTemplate->expiresAt = now + kLongestTrust - kLongestTrust * (traces_++ * 37 % 64) / 256;
  message.headerTemplate->forget();
  sender.sendTraced(message);
}

std::size_t FastPath::follow(std::span<Message> messages, Sender& sender) {
  std::array<mmsghdr, Batch::kMostMessages> headers; // NOLINT(*-member-init): only those that are written are read
  const int interface = messages.front().headerTemplate->interface();
  sockaddr_ll device{};
  device.sll_family = AF_PACKET;
  device.sll_protocol = htons(ETH_P_IP);
  device.sll_ifindex = interface;

  unsigned count = 0;
  for (std::span<iovec> free = parts_;
       count < messages.size() && messages[count].headerTemplate->interface() == interface; ++count) {
    const Message& message = messages[count];
    const bool isSegmented = message.datagrams > 1;
    Lead& lead = leads_[count];
    lead.flags = kNeedsChecksum;
    lead.segmentation = isSegmented ? kUdpSegments : 0;
    lead.linearBytes =
        static_cast<std::uint16_t>(Echo::kBytes + (message.bytes <= kMostLinearBytes ? message.bytes : 0));
    lead.segmentBytes = static_cast<std::uint16_t>(isSegmented ? message.datagramBytes : 0);
    lead.checksumFrom = HeaderTemplate::kUdpAt;
    lead.checksumAt = HeaderTemplate::kChecksumInUdp;
    message.headerTemplate->write(lead.headers, message.bytes);
    free[0] = {&lead, sizeof lead};
    std::ranges::copy(message.parts, free.begin() + 1);
    msghdr& header = headers[count].msg_hdr;
    header = {};
    header.msg_name = &device;
    header.msg_namelen = sizeof device;
    header.msg_iov = free.data();
    header.msg_iovlen = 1 + message.parts.size();
    free = free.subspan(header.msg_iovlen);
  }

  const int sent = sendmmsg(socket_.number(), headers.data(), count, 0);
  if (sent > 0) {
    for (Message& message : messages.first(static_cast<std::size_t>(sent))) {
      message.noteSent(Message::Way::fastPath);
    }
    return static_cast<std::size_t>(sent);
  }
  if (errno == ENOBUFS) {
    // A queue that is full has dropped the message, or part of it; sending it again could repeat datagrams.
    messages.front().error = errno;
  } else {
    messages.front().headerTemplate->forget();
    sender.send(messages.first(1));
  }
  return 1;
}

} // namespace slicecast
