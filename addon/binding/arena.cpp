#include "binding/module.h"
#include "storing/socket_splicer.h"

namespace slicecast {
namespace {

class ArenaBinding : public Napi::ObjectWrap<ArenaBinding> {
public:
  static constexpr napi_type_tag kTag{0x736c696365636173, 0x74206172656e6100};

  explicit ArenaBinding(Info info)
      : ObjectWrap(info), arena_(std::make_shared<Arena>(numberIn<std::size_t>(info[0], 1, kMostArenaBytes))) {
    info.This().As<Napi::Object>().TypeTag(&kTag);
  }

  static Napi::Function define(Napi::Env env) {
    return DefineClass(env, "Arena",
                       {InstanceMethod<&ArenaBinding::view>("view"), InstanceMethod<&ArenaBinding::isolate>("isolate"),
                        InstanceMethod<&ArenaBinding::renew>("renew"), InstanceMethod<&ArenaBinding::send>("send"),
                        InstanceMethod<&ArenaBinding::close>("close")});
  }

  static std::shared_ptr<Arena> from(const Napi::Value& value) {
    if (!objectOf(value).CheckTypeTag(&kTag)) {
      throw Napi::TypeError::New(value.Env(), "an arena is needed");
    }
    return Unwrap(value.As<Napi::Object>())->open();
  }

private:
  [[nodiscard]] std::shared_ptr<Arena> open() const {
    if (!arena_) {
      throw std::logic_error("the arena is closed");
    }
    return arena_;
  }

  /// The first two arguments: an address and a length.
  [[nodiscard]] std::span<std::uint8_t> partOf(Info info) const {
    return open()->part(sizeOf(info[0]), numberIn<std::size_t>(info[1], 1, INT32_MAX));
  }

  /// The view keeps the arena mapped.
  Napi::Value view(Info info) {
    const std::span bytes = partOf(info);
    return Napi::ArrayBuffer::New(info.Env(), bytes.data(), bytes.size(), [arena = arena_](Napi::Env, void*) {});
  }

  Napi::Value isolate(Info info) { return Napi::Boolean::New(info.Env(), Arena::isolate(partOf(info))); }
  void renew(Info info) { Arena::renew(partOf(info)); }

  /// (address, bytes, socket, head, gives pages, has more). The head is Latin-1.
  Napi::Value send(Info info) {
    const std::span bytes = partOf(info);
    const int socket = numberIn<int>(info[2], 0, INT32_MAX);
    std::size_t headBytes = 0;
    NAPI_THROW_IF_FAILED(info.Env(), napi_get_value_string_latin1(info.Env(), info[3], nullptr, 0, &headBytes), {});
    head_.resize(headBytes);
    napi_get_value_string_latin1(info.Env(), info[3], head_.data(), headBytes + 1, nullptr);
    const SocketSplicer::Piece piece{head_, bytes, flagOf(info[4]), flagOf(info[5])};
    return Napi::Number::New(info.Env(), static_cast<double>(splicer_->send(socket, piece)));
  }

  void close(Info /*info*/) {
    splicer_.reset();
    if (arena_) {
      std::exchange(arena_, nullptr)->release();
    }
  }

  std::shared_ptr<Arena> arena_;
  std::unique_ptr<SocketSplicer> splicer_ = std::make_unique<SocketSplicer>();
  std::string head_;
};

} // namespace

std::shared_ptr<Arena> arenaOf(const Napi::Value& value) { return ArenaBinding::from(value); }

void defineArena(Napi::Object exports) { exports["Arena"] = ArenaBinding::define(exports.Env()); }

} // namespace slicecast
