#pragma once

#include <arpa/inet.h>
#include <netinet/in.h>

#include <cstdint>
#include <stdexcept>
#include <string>

namespace slicecast {

/// An IPv4 or IPv6 socket address.
class Address {
public:
  Address() = default;

  /// Throws std::invalid_argument unless `host` is an IP address.
  Address(const std::string& host, std::uint16_t port) {
    if (inet_pton(AF_INET, host.c_str(), &as<sockaddr_in>()->sin_addr) == 1) {
      storage_.sin6_family = AF_INET;
    } else if (inet_pton(AF_INET6, host.c_str(), &storage_.sin6_addr) == 1) {
      storage_.sin6_family = AF_INET6;
    } else {
      throw std::invalid_argument(host + " is not an IP address");
    }
    storage_.sin6_port = htons(port);
  }

  [[nodiscard]] int family() const { return storage_.sin6_family; }
  /// Both families keep the port in one place.
  [[nodiscard]] std::uint16_t port() const { return ntohs(storage_.sin6_port); }
  [[nodiscard]] socklen_t size() const { return family() == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6); }

  [[nodiscard]] Address withPort(std::uint16_t port) const {
    Address other = *this;
    other.storage_.sin6_port = htons(port);
    return other;
  }

  template <typename Form = sockaddr> Form* as() {
    return reinterpret_cast<Form*>(&storage_); // NOLINT(*-reinterpret-cast): the sockets API is built on this cast
  }

private:
  sockaddr_in6 storage_{};
};

} // namespace slicecast
