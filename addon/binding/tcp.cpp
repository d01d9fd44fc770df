#include "binding/module.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

namespace slicecast {
namespace {

Napi::Value setCongestionControl(Info info) {
  const std::string name = textOf(info[1]);
  const auto length = static_cast<socklen_t>(name.size());
  const int result = setsockopt(numberIn<int>(info[0], 0, INT32_MAX), IPPROTO_TCP, TCP_CONGESTION, name.data(), length);
  return Napi::Boolean::New(info.Env(), result == 0);
}

} // namespace

void defineTcp(Napi::Object exports) {
  exports["setCongestionControl"] = Napi::Function::New<setCongestionControl>(exports.Env());
}

} // namespace slicecast
