// Sending: the engine, its outputs, and their sockets.
#pragma once

#include "pacing/pacer.h"
#include "shaping/multiplexer.h"
#include "storing/arena.h"

#include <memory>
#include <string>
#include <unordered_map>

namespace slicecast {

/// Owns pacers, streams and sockets for the JavaScript thread, which names them by number. Every number is checked:
/// a wrong one throws std::out_of_range or std::logic_error.
class Engine {
public:
  using Id = std::uint32_t;

  Engine(std::shared_ptr<Arena> arena, std::span<const Pace> paces);

  struct Connection {
    std::size_t pacer = 0;
    /// The datagrams of all streams that name one host are spread evenly.
    std::string host;
    /// Streams of one group on one pacer share sockets. They must have one host and one route.
    std::string group;
    Route route;
    Address to;
    BookedRate booked;
  };

  struct Socket {
    Socket(Id number, const Connection& connection, Pacer& owner, std::shared_ptr<Host> to)
        : id(number), group(connection.group), hostName(connection.host), pacer(&owner), host(std::move(to)),
          sender(connection.route) {}
    Id id;
    std::string group;
    std::string hostName;
    Pacer* pacer;
    std::shared_ptr<Host> host;
    Sender sender;
  };

  /// A stream: one programme, and the output that carries it.
  struct Entry {
    Entry(const Shape& shape, std::optional<Rtp> rtp)
        : output(&program, shape.packetsPerDatagram, rtp), program(shape) {}
    /// First, so that all which a burst reads of the two lies in one page.
    Output output;
    Program program;
    std::shared_ptr<const Patch> patch = std::make_shared<const Patch>();
    std::shared_ptr<Socket> socket;
    bool isStarted = false;
    /// Set once it is the carrier of a multiplex.
    std::unique_ptr<Multiplexer> multiplexer;
    /// Set once it has started in a multiplex. `hold` is then the carrier's.
    Entry* carrier = nullptr;
    std::unique_lock<std::mutex> hold{program.hold, std::defer_lock};
  };

  Id open(const Shape& shape, std::optional<Rtp> rtp);

  /// Gives a stream a pacer and a socket, and returns the socket's number.
  Id connect(Id id, Connection connection);
  /// The cap of this name, which is made the first time.
  std::shared_ptr<BitrateCap> cap(const std::string& name, double bitrate, double depthBytes);
  /// Gives sockets, with all their streams, from one pacer to another. A stream keeps its schedule and its source port.
  void move(std::span<const Id> sockets, std::size_t from, std::size_t to);
  /// The stream's time is `now` at this moment, and nothing leaves before its time `notBefore`.
  struct Timing {
    Ticks now{};
    Ticks notBefore{};
  };
  /// Without a timing, its time zero is when its pacer takes it.
  void start(Id id, std::optional<Timing> timing = {});
  /// Starts a stream as a programme of a padded one, no earlier than that one's time `notBefore`. Returns that time.
  Ticks startIn(Id id, Id carrierId, Ticks notBefore, std::span<const Pid> pids);
  void guarantee(Id id, double bitrate);
  /// See `ClockDrift`.
  void setDrift(Id id, Ticks offset, double slope);
  /// Frees a stream, unless its pacer must let go of it first: then it is stopped, and the result is false.
  bool free(Id id);

  Entry& entry(Id id) { return *entries_.at(id); }
  /// Bytes of the arena, for a run.
  [[nodiscard]] std::span<const std::uint8_t> extent(std::size_t address, std::size_t bytes) const {
    return arena_->part(address, bytes);
  }
  [[nodiscard]] std::span<const std::unique_ptr<Pacer>> pacers() const { return pacers_; }
  /// Streams on a socket that cannot segment.
  [[nodiscard]] std::size_t unsegmentedStreams() const;

  /// Shapes what is due by `horizon` on a stream that has no pacer, and hands over each datagram with its time.
  template <typename Take> void pull(Id id, Ticks horizon, std::size_t mostDatagrams, Take take) {
    Entry& pulled = entry(id);
    if (pulled.socket) {
      throw std::logic_error("a paced stream cannot be pulled");
    }
    Output& output = pulled.output;
    for (Ticks due = output.due(); due <= horizon && due < kNever && mostDatagrams > 0; batch_.clear()) {
      const Ticks time = std::exchange(due, output.addBurst(batch_, due, due, due).next);
      for (Message& message : batch_.messages()) {
        message.noteSent(Message::Way::copied);
        output.count(message);
        take(message, time);
        mostDatagrams -= mostDatagrams > 0 ? 1 : 0;
      }
    }
    output.mark();
    output.publish();
  }

private:
  std::shared_ptr<Socket> socketFor(const Connection& connection);

  std::shared_ptr<Arena> arena_;
  Id nextId_ = 1;
  Id nextSocketId_ = 1;
  Batch batch_;
  std::unordered_map<std::string, std::vector<std::weak_ptr<Socket>>> groups_;
  std::unordered_map<std::string, std::weak_ptr<Host>> hosts_;
  std::unordered_map<std::string, std::shared_ptr<BitrateCap>> caps_;
  std::unordered_map<Id, std::unique_ptr<Entry>> entries_;
  /// Last, so that the threads end before anything that they use.
  std::vector<std::unique_ptr<Pacer>> pacers_;
};

} // namespace slicecast
