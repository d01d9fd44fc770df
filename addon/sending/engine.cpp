#include "sending/engine.h"

#include <unordered_set>

namespace slicecast {
namespace {

/// A socket's buffer holds this much for each of its streams, so that all of them can send in one tick.
constexpr int kBufferBytesPerStream = 16 << 10;
/// Enough to fill a batch in every tick. Load moves between pacers by whole sockets, so more would only be coarser.
constexpr int kMostStreamsPerSocket = 128;

} // namespace

Engine::Engine(std::shared_ptr<Arena> arena, std::span<const Pace> paces) : arena_(std::move(arena)) {
  for (const Pace& pace : paces) {
    pacers_.push_back(std::make_unique<Pacer>(pace));
  }
}

Engine::Id Engine::open(const Shape& shape, std::optional<Rtp> rtp) {
  if (entries_.size() >= Scheduler::kMostOutputs) {
    throw std::length_error("too many streams");
  }
  while (entries_.contains(nextId_)) {
    ++nextId_;
  }
  entries_.emplace(nextId_, std::make_unique<Entry>(shape, rtp));
  return nextId_++;
}

Engine::Id Engine::connect(Id id, Connection connection) {
  Entry& connected = entry(id);
  if (connected.socket) {
    throw std::logic_error("the stream is connected already");
  }
  connected.socket = socketFor(connection);
  Socket& socket = *connected.socket;
  connected.output.connect(socket.sender, *socket.host, connection.to, std::move(connection.booked));
  return socket.id;
}

/// If it throws, as for want of a descriptor, it has changed nothing.
std::shared_ptr<Engine::Socket> Engine::socketFor(const Connection& connection) {
  Pacer& owner = *pacers_.at(connection.pacer);
  if (const auto found = groups_.find(connection.group); found != groups_.end()) {
    for (const std::weak_ptr<Socket>& candidate : found->second) {
      const auto users = candidate.use_count();
      if (auto socket = candidate.lock();
          socket->pacer == &owner &&
          users < std::min(socket->sender.bufferBytes() / kBufferBytesPerStream, kMostStreamsPerSocket)) {
        return socket;
      }
    }
  }
  const auto known = hosts_.find(connection.host);
  const auto host = known != hosts_.end() ? known->second.lock() : std::make_shared<Host>(pacers_.size());
  auto socket = std::make_shared<Socket>(nextSocketId_++, connection, owner, host);
  hosts_[connection.host] = host;
  groups_[connection.group].push_back(socket);
  return socket;
}

std::shared_ptr<BitrateCap> Engine::cap(const std::string& name, double bitrate, double depthBytes) {
  return caps_.try_emplace(name, std::make_shared<BitrateCap>(bitrate, depthBytes)).first->second;
}

void Engine::move(std::span<const Id> sockets, std::size_t from, std::size_t to) {
  Pacer& giver = *pacers_.at(from);
  Pacer& heir = *pacers_.at(to);
  const std::unordered_set<Id> wanted(sockets.begin(), sockets.end());
  std::vector<Sender*> senders;
  for (const auto& [name, group] : groups_) {
    for (const std::weak_ptr<Socket>& candidate : group) {
      if (const auto socket = candidate.lock(); socket->pacer == &giver && wanted.contains(socket->id)) {
        socket->pacer = &heir;
        senders.push_back(&socket->sender);
      }
    }
  }
  std::ranges::sort(senders);
  giver.handOver({senders, &heir});
}

void Engine::start(Id id, std::optional<Timing> timing) {
  Entry& started = entry(id);
  if (!started.socket || std::exchange(started.isStarted, true)) {
    throw std::logic_error("the stream is not connected, or has started");
  }
  if (timing) {
    const Ticks epoch = monotonicNow() - timing->now;
    started.output.schedule.agreedEpoch = epoch;
    started.output.schedule.notBefore = epoch + timing->notBefore;
  }
  started.socket->pacer->add(started.output);
}

Ticks Engine::startIn(Id id, Id carrierId, Ticks notBefore, std::span<const Pid> pids) {
  Entry& started = entry(id);
  Entry& carrier = entry(carrierId);
  Shaper& slots = carrier.program.shaper;
  if (started.carrier != nullptr || started.socket || started.hold || !started.program.shaper.shape().isMultiplexed ||
      slots.shape().padTo <= 0) {
    throw std::logic_error("the stream cannot start in this multiplex");
  }
  const std::scoped_lock held(carrier.program.hold);
  if (!carrier.multiplexer) {
    carrier.multiplexer = std::make_unique<Multiplexer>(slots.shape().padTo);
    slots.setSlotFiller(*carrier.multiplexer);
  }
  const Ticks origin = std::max(notBefore, slots.time());
  carrier.multiplexer->add({&started.program, origin, &started.output.status.sentBytes}, pids);
  started.carrier = &carrier;
  started.hold = {carrier.program.hold, std::defer_lock};
  return origin;
}

void Engine::guarantee(Id id, double bitrate) {
  Entry& member = entry(id);
  if (member.carrier == nullptr) {
    throw std::logic_error("the stream is in no multiplex");
  }
  const std::scoped_lock held(member.hold);
  member.carrier->multiplexer->guarantee(member.program, bitrate);
}

void Engine::setDrift(Id id, Ticks offset, double slope) {
  Entry& stream = entry(id);
  const std::scoped_lock held(stream.hold);
  stream.program.drift.set(offset, slope);
}

bool Engine::free(Id id) {
  Entry& freed = entry(id);
  if (freed.multiplexer && !freed.multiplexer->isEmpty()) {
    throw std::logic_error("the multiplex still has programmes");
  }
  if (freed.carrier != nullptr) {
    const std::scoped_lock held(freed.hold);
    freed.carrier->multiplexer->remove(freed.program);
  }
  if (freed.isStarted && !freed.output.status.isRetired.get()) {
    freed.output.status.isStopped.set(true);
    return false;
  }
  const auto group = freed.socket ? groups_.find(freed.socket->group) : groups_.end();
  const auto host = freed.socket ? hosts_.find(freed.socket->hostName) : hosts_.end();
  entries_.erase(id);
  if (host != hosts_.end() && host->second.expired()) {
    hosts_.erase(host);
  }
  if (group != groups_.end()) {
    std::erase_if(group->second, [](const std::weak_ptr<Socket>& socket) { return socket.expired(); });
    if (group->second.empty()) {
      groups_.erase(group);
    }
  }
  return true;
}

std::size_t Engine::unsegmentedStreams() const {
  std::size_t streams = 0;
  for (const auto& [name, group] : groups_) {
    for (const std::weak_ptr<Socket>& socket : group) {
      const auto users = static_cast<std::size_t>(socket.use_count());
      streams += socket.lock()->sender.segments() ? 0 : users;
    }
  }
  return streams;
}

} // namespace slicecast
