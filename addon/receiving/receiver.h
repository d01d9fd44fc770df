// Receiving: UDP datagrams with the times at which they came.
#pragma once

#include "system/descriptor.h"

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

struct msghdr;

namespace slicecast {

/// Where to listen. Every address is an IP literal.
struct ListenAddress {
  std::string host;                 ///< A local address, or a multicast group to join.
  std::uint16_t port = 0;           ///< Zero takes a free one.
  std::string localaddr;            ///< An address of the interface to join on; empty leaves it to the routes.
  std::vector<std::string> sources; ///< Makes the join source-specific.
};

/// What precedes each datagram in the bytes that `Receiver::drain` gives. The next one starts on a multiple of 8.
struct Arrival {
  double seconds;        ///< The kernel's timestamp, from when the receiver was made.
  std::uint32_t dropped; ///< Datagrams of this socket that were dropped here since its previous one.
  std::uint16_t socket;  ///< Its place among the addresses.
  std::uint16_t bytes;
  std::array<std::uint8_t, 32> sender; ///< A `sockaddr_in` or a `sockaddr_in6`, and then zeros.
};

/// Receives UDP on its own thread into a bounded queue. One other thread calls the methods.
class Receiver {
public:
  static constexpr std::size_t kLargestDatagram = 65535;
  /// The least room, in the queue or given to `drain`, in which any datagram fits.
  static constexpr std::size_t kLeastBytes = sizeof(Arrival) + kLargestDatagram + 1;

  /// The kernel stamps each datagram, so letting a few gather costs no accuracy and saves most system calls.
  static constexpr std::chrono::milliseconds kGatherTime{4};

  /// Throws std::invalid_argument for a bad address or size, and std::system_error if a socket cannot be had.
  Receiver(std::span<const ListenAddress> addresses, std::size_t queueBytes,
           std::chrono::milliseconds gatherTime = kGatherTime);

  /// Listens on one more address, and returns its place: the first that is free. Throws as the constructor does.
  std::uint16_t add(const ListenAddress& address);

  /// Closes a socket. Its arrivals that are queued stay, so drain them before its place is taken again.
  void remove(std::uint16_t index);

  /// Moves whole arrivals to `out`, oldest first. Returns the bytes written.
  std::size_t drain(std::span<std::uint8_t> out);

  /// Queues what the kernel still holds, and receives no more.
  void stop();

  [[nodiscard]] std::vector<std::uint16_t> ports() const;

  /// For each socket, the datagrams so far that found no room in its buffer or in the queue.
  [[nodiscard]] std::vector<std::uint64_t> dropped() const;

private:
  struct Socket {
    explicit Socket(const ListenAddress& address);
    Descriptor descriptor;
    std::uint16_t port = 0;
    std::uint64_t refused = 0;  ///< By the queue.
    std::uint32_t reported = 0; ///< Drops that arrivals have told of.
  };

  void run(const std::stop_token& stop);
  void enqueue(std::uint16_t index, msghdr& message, std::size_t bytes);
  void write(std::uint64_t position, std::span<const std::uint8_t> bytes);
  void read(std::uint64_t position, std::span<std::uint8_t> bytes) const;

  std::chrono::system_clock::time_point start_ = std::chrono::system_clock::now();
  std::chrono::milliseconds gatherTime_;
  Descriptor poller_;
  /// Its pages are first touched when they are needed, and an empty queue starts again at the first.
  std::unique_ptr<std::uint8_t[]> memory_; // NOLINT(*-avoid-c-arrays): a vector would touch them all
  std::span<std::uint8_t> queue_;
  mutable std::mutex mutex_; ///< Guards the queue's bytes, and what follows.
  std::vector<std::unique_ptr<Socket>> sockets_;
  std::uint64_t written_ = 0;
  std::uint64_t drained_ = 0;
  std::jthread thread_; ///< Last, so that it has ended before the rest goes.
};

} // namespace slicecast
