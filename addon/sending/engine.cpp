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
  if (entries_.size() >= Pacer::kMostStreams) {
    throw std::length_error("too many streams");
  }
  while (entries_.contains(nextId_)) {
    ++nextId_;
  }
  entries_.emplace(nextId_, std::make_unique<Entry>(shape, rtp));
  return nextId_++;
}

Engine::Id Engine::connect(Id id, std::size_t pacer, const std::string& group, const Route& route, const Address& to) {
  Entry& connected = entry(id);
  if (connected.socket) {
    throw std::logic_error("the stream is connected already");
  }
  Pacer& owner = *pacers_.at(pacer);
  if (const auto found = groups_.find(group); found != groups_.end()) {
    for (const std::weak_ptr<Socket>& candidate : found->second) {
      const auto users = candidate.use_count();
      if (auto socket = candidate.lock();
          socket->pacer == &owner &&
          users < std::min(socket->sender.bufferBytes() / kBufferBytesPerStream, kMostStreamsPerSocket)) {
        connected.socket = std::move(socket);
        break;
      }
    }
  }
  if (!connected.socket) {
    connected.socket = std::make_shared<Socket>(nextSocketId_++, group, owner, route);
    groups_[group].push_back(connected.socket);
  }
  connected.stream.schedule.sender = &connected.socket->sender;
  connected.stream.schedule.address = to;
  return connected.socket->id;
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

void Engine::start(Id id) {
  Entry& started = entry(id);
  if (!started.socket || std::exchange(started.isStarted, true)) {
    throw std::logic_error("the stream is not connected, or has started");
  }
  started.socket->pacer->add(started.stream);
}

bool Engine::free(Id id) {
  Entry& freed = entry(id);
  if (freed.isStarted && !freed.stream.status.isRetired.get()) {
    freed.stream.status.isStopped.set(true);
    return false;
  }
  const auto group = freed.socket ? groups_.find(freed.socket->group) : groups_.end();
  entries_.erase(id);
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
