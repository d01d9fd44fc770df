#include "storing/arena.h"

#include "system/descriptor.h"

#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <memory>
#include <stdexcept>

namespace slicecast {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;
/// MADV_POPULATE_WRITE, which the headers of older C libraries lack.
constexpr int kPopulateWrite = 23;

/// The first touch of a page is slow, so it is made here and not in a fill.
///
/// It is a real write, since a fault locks only the arena's own mapping (from Linux 6.4). MADV_POPULATE_WRITE locks the
/// whole address space, so each mmap of the JavaScript heap would wait for a huge page to be cleared.
void faultIn(const std::stop_token& stop, std::span<std::uint8_t> bytes) {
  pthread_setname_np(pthread_self(), "slicecast-arena");
  const auto page = static_cast<std::size_t>(getpagesize());
  for (std::size_t at = 0; at < bytes.size() && !stop.stop_requested(); at += page) {
    // A fill may be here already, so only a zero is replaced, and by a zero.
    std::uint8_t zero = 0;
    std::atomic_ref(bytes[at]).compare_exchange_strong(zero, 0, std::memory_order_relaxed);
  }
}

} // namespace

Arena::Arena(std::size_t bytes) {
  std::size_t room = bytes + kHugePage;
  void* start = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(start != MAP_FAILED, "cannot reserve the arena");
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

std::span<std::uint8_t> Arena::part(std::size_t address, std::size_t bytes) const {
  if (address > bytes_.size() || bytes > bytes_.size() - address) {
    throw std::out_of_range("the bytes are outside the arena");
  }
  return bytes_.subspan(address, bytes);
}

bool Arena::isolate(std::span<std::uint8_t> pages) {
  // The kernel splits a huge page of which only a part is called cold. It refuses for locked memory, as it would
  // renewal.
  return pages.size() % static_cast<std::size_t>(getpagesize()) == 0 &&
         madvise(pages.data(), pages.size(), MADV_COLD) == 0;
}

void Arena::renew(std::span<std::uint8_t> pages) {
  require(madvise(pages.data(), pages.size(), MADV_DONTNEED) == 0, "cannot renew pages");
  madvise(pages.data(), pages.size(), kPopulateWrite);
}

void Arena::release() {
  faulter_ = {};
  madvise(mapping_.data(), mapping_.size(), MADV_DONTNEED);
}

} // namespace slicecast
