#include "receiving/receiver.h"

#include "system/address.h"

#include <ifaddrs.h>
#include <linux/sock_diag.h>
#include <net/if.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <memory>
#include <stdexcept>

namespace slicecast {
namespace {

constexpr std::size_t kBatch = 32;
constexpr std::size_t kMostSockets = 4096;
constexpr std::size_t kMostQueueBytes = std::size_t{1} << 30;
constexpr int kSocketBufferBytes = 8 << 20;
/// How soon an idle thread sees that it must stop.
constexpr int kIdleMilliseconds = 20;
/// Enough to empty a socket's buffer, and an end even under a flood.
constexpr int kMostLastRounds = 512;

constexpr std::size_t recordBytes(std::size_t payload) { return sizeof(Arrival) + ((payload + 7) & ~std::size_t{7}); }

bool isGroup(Address address) {
  return address.family() == AF_INET6 ? IN6_IS_ADDR_MULTICAST(&address.as<sockaddr_in6>()->sin6_addr)
                                      : IN_MULTICAST(ntohl(address.as<sockaddr_in>()->sin_addr.s_addr));
}

sockaddr_storage storageOf(Address address) {
  sockaddr_storage storage{};
  std::memcpy(&storage, address.as(), address.size());
  return storage;
}

bool isSameHost(Address wanted, const sockaddr* other) {
  if (other == nullptr || other->sa_family != wanted.family()) {
    return false;
  }
  Address found;
  std::memcpy(found.as(), other, wanted.size());
  return wanted.family() == AF_INET6
             ? IN6_ARE_ADDR_EQUAL(&found.as<sockaddr_in6>()->sin6_addr, &wanted.as<sockaddr_in6>()->sin6_addr)
             : found.as<sockaddr_in>()->sin_addr.s_addr == wanted.as<sockaddr_in>()->sin_addr.s_addr;
}

unsigned interfaceWith(const std::string& localaddr) {
  const Address wanted(localaddr, 0);
  ifaddrs* first = nullptr;
  require(getifaddrs(&first) == 0, "cannot list the interfaces");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (isSameHost(wanted, entry->ifa_addr)) {
      return if_nametoindex(entry->ifa_name);
    }
  }
  throw std::invalid_argument("no interface has the address " + localaddr);
}

void join(const Descriptor& socket, Address& group, const ListenAddress& address) {
  const bool isV6 = group.family() == AF_INET6;
  const int level = isV6 ? IPPROTO_IPV6 : IPPROTO_IP;
  const unsigned interface = address.localaddr.empty() ? 0 : interfaceWith(address.localaddr);
  const std::string failure = "cannot join " + address.host;
  if (isV6 && interface != 0) {
    group.as<sockaddr_in6>()->sin6_scope_id = interface;
  }
  // Several programs may watch one group, and each must see only what its own join lets in.
  require(socket.setOption(SOL_SOCKET, SO_REUSEADDR, 1), failure);
  socket.setOption(level, isV6 ? IPV6_MULTICAST_ALL : IP_MULTICAST_ALL, 0);
  if (address.sources.empty()) {
    require(socket.setOption(level, MCAST_JOIN_GROUP, group_req{interface, storageOf(group)}), failure);
  }
  for (const std::string& source : address.sources) {
    const group_source_req request{interface, storageOf(group), storageOf({source, 0})};
    require(socket.setOption(level, MCAST_JOIN_SOURCE_GROUP, request), failure);
  }
}

/// The buffers of one recvmmsg call.
class Inbox {
public:
  /// The messages that were waiting, up to a batch.
  std::span<mmsghdr> receive(int socket) {
    for (std::size_t n = 0; n < used_; ++n) {
      Slot& slot = slots_[n];
      slot.vector = {slot.payload.data(), slot.payload.size()};
      messages_[n].msg_hdr = {
          slot.sender.data(), sizeof slot.sender, &slot.vector, 1, slot.control.data(), slot.control.size(), 0};
    }
    used_ = static_cast<std::size_t>(std::max(0, recvmmsg(socket, messages_.data(), kBatch, MSG_DONTWAIT, nullptr)));
    return {messages_.data(), used_};
  }

private:
  struct Slot {
    iovec vector;
    decltype(Arrival::sender) sender;
    alignas(cmsghdr) std::array<std::uint8_t, CMSG_SPACE(sizeof(timespec)) + CMSG_SPACE(sizeof(std::uint32_t))> control;
    std::array<std::uint8_t, Receiver::kLargestDatagram> payload;
  };
  std::vector<Slot> slots_{kBatch};
  std::array<mmsghdr, kBatch> messages_{};
  std::size_t used_ = kBatch;
};

} // namespace

Receiver::Socket::Socket(const ListenAddress& address)
    : descriptor(::socket(Address(address.host, 0).family(), SOCK_DGRAM | SOCK_CLOEXEC, 0), "cannot open a socket") {
  const Descriptor& socket = descriptor;
  Address local(address.host, address.port);
  const std::string failure = "cannot listen on " + address.host + " port " + std::to_string(address.port);
  // Only a privileged process may pass net.core.rmem_max.
  if (!socket.setOption(SOL_SOCKET, SO_RCVBUFFORCE, kSocketBufferBytes)) {
    require(socket.setOption(SOL_SOCKET, SO_RCVBUF, kSocketBufferBytes), failure);
  }
  require(socket.setOption(SOL_SOCKET, SO_TIMESTAMPNS, 1), failure);
  require(socket.setOption(SOL_SOCKET, SO_RXQ_OVFL, 1), failure);
  if (isGroup(local)) {
    join(socket, local, address);
  }
  socklen_t length = local.size();
  require(bind(socket.number(), local.as(), length) == 0, failure);
  require(getsockname(socket.number(), local.as(), &length) == 0, failure);
  port = local.port();
}

Receiver::Receiver(std::span<const ListenAddress> addresses, std::size_t queueBytes,
                   std::chrono::milliseconds gatherTime)
    : gatherTime_(gatherTime), poller_(epoll_create1(EPOLL_CLOEXEC), "cannot open a poller") {
  if (addresses.empty() || addresses.size() > kMostSockets) {
    throw std::invalid_argument("a receiver takes 1 to 4,096 addresses");
  }
  if (queueBytes < kLeastBytes || queueBytes > kMostQueueBytes) {
    throw std::invalid_argument("a receiver's queue holds 65 KiB to 1 GiB");
  }
  memory_ = std::make_unique_for_overwrite<std::uint8_t[]>(queueBytes); // NOLINT(*-avoid-c-arrays): as the field
  queue_ = {memory_.get(), queueBytes};
  for (const ListenAddress& address : addresses) {
    add(address);
  }
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

std::uint16_t Receiver::add(const ListenAddress& address) {
  auto socket = std::make_unique<Socket>(address);
  const std::scoped_lock lock(mutex_);
  const auto index =
      static_cast<std::size_t>(std::ranges::find(sockets_, std::unique_ptr<Socket>()) - sockets_.begin());
  if (index == kMostSockets) {
    throw std::invalid_argument("a receiver takes 1 to 4,096 addresses");
  }
  epoll_event event{EPOLLIN, {.u64 = index}};
  require(epoll_ctl(poller_.number(), EPOLL_CTL_ADD, socket->descriptor.number(), &event) == 0,
          "cannot watch a socket");
  sockets_.resize(std::max(sockets_.size(), index + 1));
  sockets_[index] = std::move(socket);
  return static_cast<std::uint16_t>(index);
}

void Receiver::remove(std::uint16_t index) {
  const std::scoped_lock lock(mutex_);
  sockets_.at(index).reset();
}

void Receiver::run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "receiver");
  Inbox inbox;
  std::vector<epoll_event> events(kMostSockets);
  for (int lastRounds = 0; lastRounds < kMostLastRounds;) {
    const bool isStopping = stop.stop_requested();
    const int wait = isStopping ? 0 : kIdleMilliseconds;
    const int ready = epoll_wait(poller_.number(), events.data(), static_cast<int>(events.size()), wait);
    bool isBehind = false;
    for (const epoll_event& event : std::span(events).first(static_cast<std::size_t>(std::max(0, ready)))) {
      const auto index = static_cast<std::uint16_t>(event.data.u64);
      const std::scoped_lock lock(mutex_);
      if (!sockets_[index]) {
        continue;
      }
      const std::span<mmsghdr> messages = inbox.receive(sockets_[index]->descriptor.number());
      for (mmsghdr& message : messages) {
        enqueue(index, message.msg_hdr, message.msg_len);
      }
      isBehind = isBehind || messages.size() == kBatch;
    }
    if (isStopping) {
      lastRounds = isBehind ? lastRounds + 1 : kMostLastRounds;
    } else if (!isBehind) {
      std::this_thread::sleep_for(gatherTime_);
    }
  }
}

void Receiver::stop() { thread_ = {}; }

void Receiver::enqueue(std::uint16_t index, msghdr& message, std::size_t bytes) {
  Socket& socket = *sockets_[index];
  const std::uint64_t position = written_;
  if (position + recordBytes(bytes) - drained_ > queue_.size()) {
    ++socket.refused;
    return;
  }
  timespec stamp{};
  std::uint32_t dropped = 0;
  for (cmsghdr* control = CMSG_FIRSTHDR(&message); control != nullptr; control = CMSG_NXTHDR(&message, control)) {
    if (control->cmsg_type == SCM_TIMESTAMPNS) {
      std::memcpy(&stamp, CMSG_DATA(control), sizeof stamp);
    } else if (control->cmsg_type == SO_RXQ_OVFL) {
      std::memcpy(&dropped, CMSG_DATA(control), sizeof dropped);
    }
  }
  dropped += static_cast<std::uint32_t>(socket.refused);
  const std::chrono::duration<double> time =
      std::chrono::seconds(stamp.tv_sec) + std::chrono::nanoseconds(stamp.tv_nsec) - start_.time_since_epoch();
  Arrival arrival{time.count(), dropped - socket.reported, index, static_cast<std::uint16_t>(bytes), {}};
  std::memcpy(arrival.sender.data(), message.msg_name, message.msg_namelen);
  socket.reported = dropped;
  write(position, std::bit_cast<std::array<std::uint8_t, sizeof arrival>>(arrival));
  write(position + sizeof arrival, {static_cast<const std::uint8_t*>(message.msg_iov->iov_base), bytes});
  written_ += recordBytes(bytes);
}

void Receiver::write(std::uint64_t position, std::span<const std::uint8_t> bytes) {
  const std::span<std::uint8_t> rest = queue_.subspan(position % queue_.size());
  const std::size_t first = std::min(bytes.size(), rest.size());
  std::ranges::copy(bytes.first(first), rest.begin());
  std::ranges::copy(bytes.subspan(first), queue_.begin());
}

void Receiver::read(std::uint64_t position, std::span<std::uint8_t> bytes) const {
  const std::span<const std::uint8_t> rest = queue_.subspan(position % queue_.size());
  const std::size_t first = std::min(bytes.size(), rest.size());
  std::ranges::copy(rest.first(first), bytes.begin());
  std::ranges::copy(queue_.first(bytes.size() - first), bytes.subspan(first).begin());
}

std::size_t Receiver::drain(std::span<std::uint8_t> out) {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t from = drained_;
  const std::uint64_t queued = written_ - from;
  std::size_t bytes = 0;
  while (bytes < queued) {
    std::array<std::uint8_t, sizeof(Arrival)> header{};
    read(from + bytes, header);
    const std::size_t next = bytes + recordBytes(std::bit_cast<Arrival>(header).bytes);
    if (next > out.size()) {
      break;
    }
    bytes = next;
  }
  read(from, out.first(bytes));
  drained_ += bytes;
  if (drained_ == written_) {
    drained_ = written_ = 0;
  }
  return bytes;
}

std::vector<std::uint16_t> Receiver::ports() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::uint16_t> ports(sockets_.size());
  std::ranges::transform(sockets_, ports.begin(),
                         [](const auto& socket) { return socket ? socket->port : std::uint16_t{0}; });
  return ports;
}

std::vector<std::uint64_t> Receiver::dropped() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::uint64_t> counts(sockets_.size());
  std::ranges::transform(sockets_, counts.begin(), [](const auto& socket) -> std::uint64_t {
    if (!socket) {
      return 0;
    }
    std::array<std::uint32_t, SK_MEMINFO_VARS> memory{};
    socklen_t length = sizeof memory;
    getsockopt(socket->descriptor.number(), SOL_SOCKET, SO_MEMINFO, memory.data(), &length);
    return socket->refused + memory[SK_MEMINFO_DROPS];
  });
  return counts;
}

} // namespace slicecast
