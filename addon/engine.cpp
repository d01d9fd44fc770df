#include "engine.h"

namespace slicecast {
namespace {

/// A socket's buffer holds this much for each of its streams, so that all of them can send in one tick.
constexpr int kBufferBytesPerStream = 16 << 10;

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

void Engine::connect(Id id, std::size_t pacer, const std::string& group, const Route& route, const Address& to) {
  Entry& connected = entry(id);
  if (connected.pacer != nullptr) {
    throw std::logic_error("the stream is connected already");
  }
  Pacer& owner = *pacers_.at(pacer);
  const std::string key = std::to_string(pacer) + ' ' + group;
  if (const auto found = senders_.find(key); found != senders_.end()) {
    for (const std::weak_ptr<Sender>& candidate : found->second) {
      if (candidate.use_count() < candidate.lock()->bufferBytes() / kBufferBytesPerStream) {
        connected.sender = candidate.lock();
        break;
      }
    }
  }
  if (!connected.sender) {
    connected.sender = std::make_shared<Sender>(route);
    senders_[key].push_back(connected.sender);
  }
  connected.group = key;
  connected.pacer = &owner;
  connected.stream.schedule.sender = connected.sender.get();
  connected.stream.schedule.address = to;
}

void Engine::start(Id id) {
  Entry& started = entry(id);
  if (started.pacer == nullptr || std::exchange(started.isStarted, true)) {
    throw std::logic_error("the stream is not connected, or has started");
  }
  started.pacer->add(started.stream);
}

bool Engine::free(Id id) {
  Entry& freed = entry(id);
  if (freed.isStarted && !freed.stream.status.isRetired.get()) {
    freed.stream.status.isStopped.set(true);
    return false;
  }
  const auto group = senders_.find(freed.group);
  entries_.erase(id);
  if (group != senders_.end()) {
    std::erase_if(group->second, [](const std::weak_ptr<Sender>& sender) { return sender.expired(); });
    if (group->second.empty()) {
      senders_.erase(group);
    }
  }
  return true;
}

std::span<const std::uint8_t> Engine::extent(std::size_t address, std::size_t bytes) const {
  if (address > arena_->bytes().size() || bytes > arena_->bytes().size() - address) {
    throw std::out_of_range("the run is outside the arena");
  }
  return arena_->bytes().subspan(address, bytes);
}

std::size_t Engine::unsegmentedStreams() const {
  std::size_t streams = 0;
  for (const auto& [key, senders] : senders_) {
    for (const std::weak_ptr<Sender>& sender : senders) {
      const auto users = static_cast<std::size_t>(sender.use_count());
      streams += sender.lock()->segments() ? 0 : users;
    }
  }
  return streams;
}

} // namespace slicecast
