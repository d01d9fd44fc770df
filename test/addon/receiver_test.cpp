#include "receiving/receiver.h"

#include "system/address.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

namespace slicecast {
namespace {

using namespace std::chrono_literals;
using Bytes = std::vector<std::uint8_t>;

struct Received {
  Arrival arrival;
  Bytes payload;
};

ListenAddress at(const std::string& host, std::uint16_t port = 0) { return {host, port, "", {}}; }

void send(std::uint16_t port, const Bytes& payload) {
  Address to("127.0.0.1", port);
  const Descriptor sender(socket(AF_INET, SOCK_DGRAM, 0), "cannot open a socket");
  ASSERT_GE(sendto(sender.number(), payload.data(), payload.size(), 0, to.as(), to.size()), 0);
}

template <typename Condition> bool eventually(Condition holds) {
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) {
      return false;
    }
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

std::vector<Received> take(Receiver& receiver, std::size_t count) {
  std::vector<Received> all;
  Bytes batch(Receiver::kLeastBytes);
  EXPECT_TRUE(eventually([&] {
    const std::size_t length = receiver.drain(batch);
    for (std::size_t from = 0; from < length; from = (from + 7) / 8 * 8) {
      Arrival arrival{};
      std::memcpy(&arrival, &batch[from], sizeof arrival);
      const auto payload = std::span(batch).subspan(from + sizeof arrival, arrival.bytes);
      all.push_back({arrival, {payload.begin(), payload.end()}});
      from += sizeof arrival + arrival.bytes;
    }
    return all.size() >= count;
  }));
  return all;
}

TEST(Receiver, GivesARemovedSocketsPlaceToTheNext) {
  Receiver receiver(std::vector{at("127.0.0.1"), at("127.0.0.1")}, Receiver::kLeastBytes);
  receiver.remove(0);
  EXPECT_EQ(receiver.add(at("127.0.0.1")), 0);
  EXPECT_EQ(receiver.add(at("127.0.0.1")), 2);
  send(receiver.ports()[2], Bytes(188, 1));
  EXPECT_EQ(take(receiver, 1).at(0).arrival.socket, 2);
}

TEST(Receiver, GivesDatagramsOfEverySizeWholeAcrossTheEndOfItsQueue) {
  Receiver receiver(std::vector{at("127.0.0.1"), at("127.0.0.1")}, Receiver::kLeastBytes + 3);
  double before = 0;
  for (const std::size_t size : {1316, 0, 1, 65507, 7, 40001, 65507, 30000, 188}) {
    Bytes payload(size);
    std::ranges::generate(payload, [n = size]() mutable { return static_cast<std::uint8_t>(n++ % 251); });
    send(receiver.ports()[size % 2], payload);
    const Received received = take(receiver, 1).at(0);
    EXPECT_EQ(received.payload, payload);
    EXPECT_EQ(received.arrival.socket, size % 2);
    EXPECT_GT(received.arrival.seconds, before);
    before = received.arrival.seconds;
  }
}

TEST(Receiver, CountsWhatAFullQueueRefusesAndTellsItWithTheNextDatagram) {
  Receiver receiver(std::vector{at("127.0.0.1")}, Receiver::kLeastBytes);
  for (int n = 0; n < 5; ++n) {
    send(receiver.ports()[0], Bytes(30000));
  }
  EXPECT_TRUE(eventually([&] { return receiver.dropped()[0] == 3; }));
  EXPECT_EQ(take(receiver, 2).at(1).arrival.dropped, 0);
  send(receiver.ports()[0], Bytes(1));
  send(receiver.ports()[0], Bytes(1));
  const std::vector<Received> later = take(receiver, 2);
  EXPECT_EQ(later.at(0).arrival.dropped, 3);
  EXPECT_EQ(later.at(1).arrival.dropped, 0);
}

TEST(Receiver, RefusesWhatItCannotListenOn) {
  const auto open = [](const std::vector<ListenAddress>& addresses, std::size_t bytes = Receiver::kLeastBytes) {
    const Receiver receiver(addresses, bytes);
  };
  const Receiver first(std::vector{at("127.0.0.1")}, Receiver::kLeastBytes);
  EXPECT_THROW(open({at("127.0.0.1"), at("127.0.0.1", first.ports()[0])}), std::system_error);
  EXPECT_THROW(open({at("a name")}), std::invalid_argument);
  EXPECT_THROW(open({}), std::invalid_argument);
  EXPECT_THROW(open({at("127.0.0.1")}, 100), std::invalid_argument);
  EXPECT_THROW(open({{"239.1.1.1", 0, "192.0.2.77", {}}}), std::invalid_argument);
}

} // namespace
} // namespace slicecast
