#include "arena.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <system_error>

namespace slicecast {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;
/// MADV_POPULATE_WRITE, which the headers of older C libraries lack.
constexpr int kPopulateWrite = 23;

/// The first touch of a page is slow, so it is made here and not in a fill. Before Linux 5.14 the call fails, and
/// fills make it.
void faultIn(const std::stop_token& stop, std::span<std::uint8_t> bytes) {
  pthread_setname_np(pthread_self(), "slicecast-arena");
  for (std::size_t at = 0; at < bytes.size() && !stop.stop_requested(); at += kHugePage) {
    if (madvise(&bytes[at], std::min(kHugePage, bytes.size() - at), kPopulateWrite) != 0) {
      return;
    }
  }
}

} // namespace

Arena::Arena(std::size_t bytes) {
  std::size_t room = bytes + kHugePage;
  void* start = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) {
    throw std::system_error(errno, std::generic_category(), "cannot reserve the arena");
  }
  mapping_ = {static_cast<std::uint8_t*>(start), room};
  bytes_ = {static_cast<std::uint8_t*>(std::align(kHugePage, bytes, start, room)), bytes};
  for (const int advice : {MADV_HUGEPAGE, MADV_DONTFORK, MADV_DONTDUMP}) {
    madvise(mapping_.data(), mapping_.size(), advice);
  }
  faulter_ = std::jthread(faultIn, bytes_);
}

Arena::~Arena() {
  faulter_ = {};
  munmap(mapping_.data(), mapping_.size());
}

void Arena::release() {
  faulter_ = {};
  madvise(mapping_.data(), mapping_.size(), MADV_DONTNEED);
}

} // namespace slicecast
