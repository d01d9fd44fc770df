#include "receiving/receiver.h"
#include "binding/module.h"

namespace slicecast {
namespace {

ListenAddress addressIn(const Napi::Value& value) {
  const Napi::Object address = objectOf(value);
  return {textOf(address["host"]), numberIn<std::uint16_t>(address["port"], 0, UINT16_MAX),
          textOf(address["localaddr"]), listOf(address["sources"], textOf)};
}

class ReceiverBinding : public Napi::ObjectWrap<ReceiverBinding> {
public:
  explicit ReceiverBinding(Info info) : ObjectWrap(info) {
    const std::chrono::milliseconds gatherTime =
        info[2].IsUndefined() ? Receiver::kGatherTime : std::chrono::milliseconds(numberIn<int>(info[2], 0, 100));
    receiver_ = std::make_unique<Receiver>(listOf(info[0], addressIn), sizeOf(info[1]), gatherTime);
  }

  static Napi::Function define(Napi::Env env) {
    using Self = ReceiverBinding;
    return DefineClass(env, "Receiver",
                       {InstanceMethod<&Self::add>("add"), InstanceMethod<&Self::remove>("remove"),
                        InstanceMethod<&Self::drain>("drain"), InstanceMethod<&Self::ports>("ports"),
                        InstanceMethod<&Self::dropped>("dropped"), InstanceMethod<&Self::stop>("stop"),
                        InstanceMethod<&Self::close>("close")});
  }

private:
  template <typename T> static Napi::Value numbersOf(Info info, const std::vector<T>& values) {
    return toArray(info.Env(), std::vector<double>(values.begin(), values.end()));
  }

  Receiver& receiver() {
    if (!receiver_) {
      throw std::logic_error("the receiver is closed");
    }
    return *receiver_;
  }

  Napi::Value drain(Info info) {
    const std::size_t bytes = receiver().drain(arrayOf<std::uint8_t>(info[0], napi_uint8_array));
    return Napi::Number::New(info.Env(), static_cast<double>(bytes));
  }

  Napi::Value add(Info info) { return Napi::Number::New(info.Env(), receiver().add(addressIn(info[0]))); }
  void remove(Info info) { receiver().remove(numberIn<std::uint16_t>(info[0], 0, UINT16_MAX)); }
  Napi::Value ports(Info info) { return numbersOf(info, receiver().ports()); }
  Napi::Value dropped(Info info) { return numbersOf(info, receiver().dropped()); }
  void stop(Info /*info*/) { receiver().stop(); }
  void close(Info /*info*/) { receiver_.reset(); }

  std::unique_ptr<Receiver> receiver_;
};

} // namespace

void defineReceiver(Napi::Object exports) { exports["Receiver"] = ReceiverBinding::define(exports.Env()); }

} // namespace slicecast
