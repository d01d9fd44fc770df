#include "sending/sender.h"

#include <linux/errqueue.h>
#include <linux/net_tstamp.h>
#include <netinet/udp.h>

#include <cerrno>
#include <cstring>

namespace slicecast {
namespace {

/// An ICMP error about one stream fails the socket's next send, whichever stream's that is.
constexpr int kMostTries = 8;
/// A zero-copy message has at most 17 page fragments, and each part takes one at least.
constexpr std::size_t kMostZeroCopyParts = 4;

/// A zero-copy send that fails after its packet was built has taken a completion number, and one that fails before has
/// not. No errno tells which. So the socket copies for this long, by when that completion has come if there is one.
constexpr Ticks kCopyAfterFailure = std::chrono::seconds{1};

constexpr std::size_t kReportBytes =
    CMSG_SPACE(sizeof(in_pktinfo)) + CMSG_SPACE(sizeof(sock_extended_err) + sizeof(sockaddr_in6));

struct SegmentControl {
  alignas(cmsghdr) std::array<std::uint8_t, CMSG_SPACE(sizeof(std::uint16_t))> bytes;
};

void configure(const Descriptor& socket, Route& route) {
  const bool isV4 = route.family == AF_INET;
  const int level = isV4 ? IPPROTO_IP : IPPROTO_IPV6;
  if (route.ttl > 0) {
    require(socket.setOption(level, isV4 ? IP_TTL : IPV6_UNICAST_HOPS, route.ttl) &&
                socket.setOption(level, isV4 ? IP_MULTICAST_TTL : IPV6_MULTICAST_HOPS, route.ttl),
            "cannot set the TTL");
  }
  require(socket.setOption(level, isV4 ? IP_TOS : IPV6_TCLASS, route.dscp << 2), "cannot set the DSCP");
  // The kernel draws no identification for a datagram that it will never fragment, which is 3% of its work.
  socket.setOption(IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
  if (route.interface != 0) {
    require(socket.setOption(IPPROTO_IPV6, IPV6_MULTICAST_IF, route.interface), "cannot choose the interface");
  }
  // The kernel hands an ICMP error to any one of the sockets that share a port, so those do without.
  if (route.local && route.local->port() != 0) {
    socket.setOption(SOL_SOCKET, SO_REUSEADDR, 1);
  } else {
    socket.setOption(level, isV4 ? IP_RECVERR : IPV6_RECVERR, 1);
  }
  if (route.local) {
    require(bind(socket.number(), route.local->as(), route.local->size()) == 0, "cannot send from that address");
    require(!isV4 || socket.setOption(level, IP_MULTICAST_IF, route.local->as<sockaddr_in>()->sin_addr),
            "cannot choose the interface");
  }
}

void describe(msghdr& header, SegmentControl& control, const Message& message) {
  header = {};
  header.msg_name = message.to->as();
  header.msg_namelen = message.to->size();
  header.msg_iov = message.parts.data();
  header.msg_iovlen = message.parts.size();
  if (message.datagrams > 1) {
    control = {};
    header.msg_control = control.bytes.data();
    header.msg_controllen = control.bytes.size();
    cmsghdr* segment = CMSG_FIRSTHDR(&header);
    segment->cmsg_len = CMSG_LEN(sizeof(std::uint16_t));
    segment->cmsg_level = SOL_UDP;
    segment->cmsg_type = UDP_SEGMENT;
    const auto size = static_cast<std::uint16_t>(message.datagramBytes);
    std::memcpy(CMSG_DATA(segment), &size, sizeof size);
  }
}

} // namespace

Sender::Sender(Route route)
    : socket_(socket(route.family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "cannot open a UDP socket"),
      segments_(route.segments), zeroCopy_(route.zeroCopy) {
  configure(socket_, route);
  socket_.setOption(SOL_SOCKET, SO_SNDBUF, kWantedBufferBytes);
  socklen_t size = sizeof bufferBytes_;
  getsockopt(socket_.number(), SOL_SOCKET, SO_SNDBUF, &bufferBytes_, &size);
  // A kernel that does not know the option would ignore the control message, and send one huge datagram.
  if (!socket_.setOption(SOL_UDP, UDP_SEGMENT, 0)) {
    segments_.set(false);
  }
  // Strangers can fill a shared port's receive buffer, and completions would then be lost.
  const bool sharesPort = route.local && route.local->port() != 0;
  zeroCopy_ = zeroCopy_ && !sharesPort && socket_.setOption(SOL_SOCKET, SO_ZEROCOPY, 1);
}

bool Sender::usesZeroCopy(const Message& message) const {
  return zeroCopy_ && !message.isStaged && message.parts.size() <= kMostZeroCopyParts &&
         zeroCopySends_ - completed_ + Batch::kMostMessages < kMostAwaited && copiesUntil_ == Ticks::zero();
}

void Sender::send(std::span<Message> messages) {
  if (copiesUntil_ != Ticks::zero() && monotonicNow() >= copiesUntil_) {
    readReports();
    copiesUntil_ = {};
  }
  // NOLINTBEGIN(*-member-init): only as many as there are messages are written and read
  std::array<mmsghdr, Batch::kMostMessages> headers;
  std::array<SegmentControl, Batch::kMostMessages> controls;
  // NOLINTEND(*-member-init)
  for (std::size_t n = 0; n < messages.size(); ++n) {
    describe(headers[n].msg_hdr, controls[n], messages[n]);
  }
  for (std::size_t first = 0; first < messages.size();) {
    const bool isZeroCopy = usesZeroCopy(messages[first]);
    std::size_t count = 1;
    while (first + count < messages.size() && usesZeroCopy(messages[first + count]) == isZeroCopy) {
      ++count;
    }
    sendAlike(messages.subspan(first, count), std::span(headers).subspan(first, count), isZeroCopy);
    first += count;
  }
  readCompletions();
}

void Sender::readCompletions() {
  if (zeroCopySends_ != completed_) {
    readReports();
  }
}

void Sender::sendTraced(Message& message) {
  if (message.to->family() != AF_INET) {
    send({&message, 1});
    return;
  }
  // A time stamp on the way out comes with the frame, and with its device if these two options ask for that.
  socket_.setOption(IPPROTO_IP, IP_PKTINFO, 1);
  socket_.setOption(SOL_SOCKET, SO_TIMESTAMPING, SOF_TIMESTAMPING_OPT_CMSG | SOF_TIMESTAMPING_TX_SCHED);
  traced_ = &message;
  send({&message, 1});
  readReports();
  traced_ = nullptr;
  socket_.setOption(SOL_SOCKET, SO_TIMESTAMPING, 0);
}

void Sender::sendAlike(std::span<Message> messages, std::span<mmsghdr> headers, bool isZeroCopy) {
  int tries = 0;
  for (std::size_t next = 0; next < messages.size();) {
    const int sent = sendmmsg(socket_.number(), &headers[next], static_cast<unsigned>(messages.size() - next),
                              isZeroCopy ? MSG_ZEROCOPY : 0);
    const int error = errno;
    const bool hasFailed = std::cmp_less(sent, messages.size() - next);
    if (isZeroCopy) {
      noteZeroCopySends(sent, hasFailed);
    }
    // Where a later message fails, the call keeps the error to itself, and only the reports still have it.
    if (hasFailed) {
      readReports();
    }
    if (sent > 0) {
      for (Message& message : messages.subspan(next, static_cast<std::size_t>(sent))) {
        message.noteSent(isZeroCopy ? Message::Way::zeroCopy : Message::Way::copied);
      }
      next += static_cast<std::size_t>(sent);
      tries = 0;
      isZeroCopy = false;
      continue;
    }
    if (error == EMSGSIZE) {
      socket_.setOption(IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_WANT);
    }
    // The limit on locked memory and on fragments refuse zero copy, but not a copy.
    if (std::exchange(isZeroCopy, false)) {
      continue;
    }
    // A queue that is full has dropped the message, or part of it; sending it again could repeat datagrams.
    if (error != EAGAIN && error != ENOBUFS && ++tries < kMostTries) {
      continue;
    }
    fail(messages[next++], error);
    tries = 0;
  }
}

void Sender::noteZeroCopySends(int sent, bool hasFailed) {
  zeroCopySends_ += static_cast<std::uint32_t>(std::max(sent, 0));
  if (hasFailed) {
    copiesUntil_ = monotonicNow() + kCopyAfterFailure;
  }
}

void Sender::fail(Message& message, int error) {
  message.error = error;
  if (message.datagrams > 1 && (error == EIO || error == EINVAL || error == EMSGSIZE)) {
    sendApart(message);
  }
}

/// Sends a message datagram by datagram. If that works where the whole failed, the route cannot segment.
void Sender::sendApart(Message& message) {
  std::array<std::uint8_t, std::size_t{64} << 10> flat; // NOLINT(*-member-init): gather writes what is read
  gather(message, flat);
  for (std::size_t at = 0; at < message.bytes; at += message.datagramBytes) {
    const std::size_t size = std::min(message.datagramBytes, message.bytes - at);
    if (sendto(socket_.number(), &flat[at], size, 0, message.to->as(), message.to->size()) >= 0) {
      message.sentBytes += size;
      ++message.sentDatagrams;
      message.error = 0;
      segments_.set(false);
    }
  }
}

void Sender::readReports() {
  for (std::uint32_t count = 0; count < kMostAwaited; ++count) {
    Address about;
    Echo echo;
    iovec frame{echo.headers.data(), echo.headers.size()};
    alignas(cmsghdr) std::array<std::uint8_t, kReportBytes> control{};
    msghdr header{};
    header.msg_iov = &frame;
    header.msg_iovlen = 1;
    header.msg_name = about.as();
    header.msg_namelen = sizeof(sockaddr_in6);
    header.msg_control = control.data();
    header.msg_controllen = control.size();
    if (recvmsg(socket_.number(), &header, MSG_ERRQUEUE) < 0) {
      return;
    }
    sock_extended_err report{};
    for (cmsghdr* part = CMSG_FIRSTHDR(&header); part != nullptr; part = CMSG_NXTHDR(&header, part)) {
      if (part->cmsg_level == IPPROTO_IP && part->cmsg_type == IP_PKTINFO) {
        std::memcpy(&echo.interface, CMSG_DATA(part), sizeof echo.interface);
      } else if (part->cmsg_type == (part->cmsg_level == IPPROTO_IP ? IP_RECVERR : IPV6_RECVERR)) {
        std::memcpy(&report, CMSG_DATA(part), sizeof report);
      }
    }
    if (report.ee_origin == SO_EE_ORIGIN_ZEROCOPY) {
      noteCompleted(report.ee_info, report.ee_data); // NOLINT(*-union-access): the kernel's struct
    } else if (report.ee_origin == SO_EE_ORIGIN_TIMESTAMPING) {
      // The first echo counts: a VLAN or a bond echoes before its card, and must not be passed over.
      if (traced_ != nullptr && !traced_->headerTemplate->isKnown()) {
        traced_->headerTemplate->learn(echo, *traced_->to, traced_->bytes);
      }
    } else if (report.ee_origin != SO_EE_ORIGIN_LOCAL) {
      hasHadIcmpErrors_ = true;
      icmpErrors_[about.port() % icmpErrors_.size()] = {about.port(), static_cast<int>(report.ee_errno)};
    }
  }
}

void Sender::noteCompleted(std::uint32_t first, std::uint32_t last) {
  if (static_cast<std::int32_t>(last - zeroCopySends_) >= 0) {
    zeroCopySends_ = last + 1;
  }
  for (std::uint32_t number = first; number != last + 1; ++number) {
    completedEarly_.set(number % kMostAwaited);
  }
  while (completedEarly_.test(completed_ % kMostAwaited)) {
    completedEarly_.reset(completed_++ % kMostAwaited);
  }
}

} // namespace slicecast
