#include "sending/engine.h"
#include "binding/module.h"
#include "binding/snapshot.h"
#include "binding/statistics.h"
#include "sending/ceiling.h"

#include <net/if.h>

namespace slicecast {
namespace {

/// Below this, PCRs and tables would leave padding no slot for the source.
constexpr double kLeastPadTo = 100'000;

Address addressOf(const Napi::Object& object, const char* host, const char* port) {
  return {textOf(object[host]), numberIn<std::uint16_t>(object[port], 0, UINT16_MAX)};
}

Route routeOf(const Napi::Object& options) {
  Route route{.family = addressOf(options, "host", "port").family(),
              .local = {},
              .interface = if_nametoindex(textOf(options["interface"]).c_str()),
              .ttl = numberIn<int>(options["ttl"], 0, UINT8_MAX),
              .dscp = numberIn<int>(options["dscp"], 0, 63),
              .segments = flagOf(options["gso"]),
              .zeroCopy = flagOf(options["zeroCopy"])};
  if (!textOf(options["localHost"]).empty()) {
    route.local = addressOf(options, "localHost", "localPort");
  }
  return route;
}

Ticks burstOf(const Napi::Value& value) { return Ticks{numberIn<std::int64_t>(value, 0, Ticks::period::den)}; }
double rateOf(const Napi::Value& value) { return numberIn<double>(value, 1, kLargest); }

struct CapSetting {
  std::string name;
  double bitrate;
  double depthBytes;
};

CapSetting capSettingOf(const Napi::Value& value) {
  const Napi::Object cap = objectOf(value);
  const double bitrate = rateOf(cap["bitrate"]);
  return {
      .name = textOf(cap["name"]), .bitrate = bitrate, .depthBytes = numberIn<double>(cap["depthBytes"], 0, bitrate)};
}

/// A getter on an argument may close the engine or free a stream, so each method reads its arguments first.
class EngineBinding : public Napi::ObjectWrap<EngineBinding> {
public:
  explicit EngineBinding(Info info) : ObjectWrap(info) {
    const auto cpus = arrayOf<std::int32_t>(info[2], napi_int32_array);
    if (cpus.size() > CPU_SETSIZE || std::ranges::any_of(cpus, [](int cpu) { return cpu >= CPU_SETSIZE; })) {
      throw std::out_of_range("there is no such core");
    }
    std::vector<Pace> paces;
    for (const int cpu : cpus) {
      paces.push_back({.longestBurst = burstOf(info[1]),
                       .index = static_cast<int>(paces.size()),
                       .cpu = cpu,
                       .fastPath = flagOf(info[3])});
    }
    engine_ = std::make_unique<Engine>(arenaOf(info[0]), paces);
  }

  static Napi::Function define(Napi::Env env) {
    using Self = EngineBinding;
    return DefineClass(env, "Engine",
                       {InstanceMethod<&Self::open>("open"),         InstanceMethod<&Self::connect>("connect"),
                        InstanceMethod<&Self::start>("start"),       InstanceMethod<&Self::free>("free"),
                        InstanceMethod<&Self::patch>("patch"),       InstanceMethod<&Self::push>("push"),
                        InstanceMethod<&Self::written>("written"),   InstanceMethod<&Self::hold>("hold"),
                        InstanceMethod<&Self::cut>("cut"),           InstanceMethod<&Self::letGo>("letGo"),
                        InstanceMethod<&Self::status>("status"),     InstanceMethod<&Self::pull>("pull"),
                        InstanceMethod<&Self::move>("move"),         InstanceMethod<&Self::stats>("stats"),
                        InstanceMethod<&Self::startIn>("startIn"),   InstanceMethod<&Self::guarantee>("guarantee"),
                        InstanceMethod<&Self::forecast>("forecast"), InstanceMethod<&Self::stopAt>("stopAt"),
                        InstanceMethod<&Self::restore>("restore"),   InstanceMethod<&Self::setBurst>("setBurst"),
                        InstanceMethod<&Self::setCap>("setCap"),     InstanceMethod<&Self::setDrift>("setDrift"),
                        InstanceMethod<&Self::close>("close")});
  }

private:
  Engine& engine() {
    if (!engine_) {
      throw std::logic_error("the engine is closed");
    }
    return *engine_;
  }

  Napi::Value open(Info info) {
    const Napi::Object options = objectOf(info[0]);
    const Shape shape{.packetsPerDatagram = numberIn<std::size_t>(options["packetsPerDatagram"], 1, 7),
                      .padTo = numberIn<double>(options["padTo"], 0, 1e10),
                      .padSlack = ticksOf(options["padSlack"]),
                      .fillerStep = Ticks{numberIn<std::int64_t>(options["fillerStep"], 1000, Ticks::period::den)},
                      .isSilent = flagOf(options["silent"]),
                      .isMultiplexed = isSet(options["isMultiplexed"])};
    if (shape.padTo > 0 && shape.padTo < kLeastPadTo) {
      throw std::out_of_range("padTo is too low");
    }
    std::optional<Rtp> rtp;
    if (const Napi::Value value = options["rtp"]; !value.IsUndefined()) {
      const Napi::Object first = objectOf(value);
      rtp = {idOf(first["ssrc"]), numberIn<std::uint16_t>(first["sequence"], 0, UINT16_MAX), idOf(first["timestamp"])};
    }
    std::optional<FecMatrix> fec;
    if (const Napi::Value value = options["fec"]; rtp && !value.IsUndefined()) {
      const Napi::Object matrix = objectOf(value);
      fec = {numberIn<std::int64_t>(matrix["columns"], 4, 20), numberIn<std::int64_t>(matrix["rows"], 4, 20)};
    }
    const Engine::Id id = engine().open(shape, rtp);
    if (fec) {
      engine().entry(id).output.protect(*fec);
    }
    return Napi::Number::New(info.Env(), id);
  }

  /// (stream, pacer, group, route, share). An error of the system has its `errno`.
  Napi::Value connect(Info info) {
    const Napi::Object options = objectOf(info[3]);
    const Napi::Object share = objectOf(info[4]);
    const auto capOf = [&](const Napi::Value& value) {
      const CapSetting cap = capSettingOf(value);
      return engine().cap(cap.name, cap.bitrate, cap.depthBytes);
    };
    Engine::Connection connection{
        .pacer = sizeOf(info[1]),
        .host = textOf(share["host"]),
        .group = textOf(info[2]),
        .route = routeOf(options),
        .to = addressOf(options, "host", "port"),
        .booked = {.bitrate = rateOf(share["bitrate"]),
                   .overheadBytes = numberIn<std::size_t>(share["overheadBytes"], 0, UINT16_MAX),
                   .caps = listOf(share["caps"], capOf)}};
    try {
      return Napi::Number::New(info.Env(), engine().connect(idOf(info[0]), std::move(connection)));
    } catch (const std::system_error& cause) {
      const Napi::Error error = Napi::Error::New(info.Env(), cause.what());
      error.Value().Set("errno", -cause.code().value());
      throw Napi::Error(error);
    }
  }

  void setCap(Info info) {
    const CapSetting cap = capSettingOf(info[0]);
    engine().cap(cap.name, cap.bitrate, cap.depthBytes)->setRate(cap.bitrate, cap.depthBytes);
  }

  void setBurst(Info info) {
    for (const std::unique_ptr<Pacer>& pacer : engine().pacers()) {
      pacer->setBurst(burstOf(info[0]));
    }
  }

  void move(Info info) {
    engine().move(arrayOf<Engine::Id>(info[0], napi_uint32_array), sizeOf(info[1]), sizeOf(info[2]));
  }

  /// (stream), or (stream, its time now, not before).
  void start(Info info) {
    std::optional<Engine::Timing> timing;
    if (!info[1].IsUndefined()) {
      timing = {.now = ticksOf(info[1]), .notBefore = ticksOf(info[2])};
    }
    engine().start(idOf(info[0]), timing);
  }

  /// (stream, until, the programmes of its multiplex)
  Napi::Value forecast(Info info) {
    std::vector<Engine::Entry*> members;
    for (const Engine::Id id : arrayOf<Engine::Id>(info[2], napi_uint32_array)) {
      members.push_back(&engine().entry(id));
    }
    Engine::Entry& entry = engine().entry(idOf(info[0]));
    const std::scoped_lock held(entry.hold);
    return forecastOf(info.Env(), entry, members, ticksOf(info[1]));
  }

  /// (stream, time): false, and nothing changes, if the stream has come that far already.
  Napi::Value stopAt(Info info) {
    Engine::Entry& entry = engine().entry(idOf(info[0]));
    const Ticks time = endOf(info[1]);
    const std::scoped_lock held(entry.hold);
    const bool isAhead = entry.program.shaper.time() < time;
    if (isAhead) {
      entry.output.stopAt(time);
    }
    return Napi::Boolean::New(info.Env(), isAhead);
  }

  void restore(Info info) {
    const Shaper::Snapshot snapshot = snapshotIn(info[1]);
    Engine::Entry& entry = engine().entry(idOf(info[0]));
    const std::scoped_lock held(entry.hold);
    entry.program.shaper.restore(snapshot);
  }

  /// (stream, carrier, not before, its PIDs)
  Napi::Value startIn(Info info) {
    const auto pids = arrayOf<std::uint16_t>(info[3], napi_uint16_array);
    const Ticks origin = engine().startIn(idOf(info[0]), idOf(info[1]), ticksOf(info[2]), pids);
    return Napi::Number::New(info.Env(), toNumber(origin));
  }

  void guarantee(Info info) { engine().guarantee(idOf(info[0]), rateOf(info[1])); }
  void setDrift(Info info) {
    constexpr double kSteepest = 0.01;
    engine().setDrift(idOf(info[0]), ticksOf(info[1]), numberIn<double>(info[2], -kSteepest, kSteepest));
  }
  Napi::Value free(Info info) { return Napi::Boolean::New(info.Env(), engine().free(idOf(info[0]))); }

  /// Sets the patch of the runs that are pushed from now on.
  void patch(Info info) {
    const Napi::Object options = objectOf(info[1]);
    Patch patch{.rewrites = flagOf(options["rewrites"]),
                .offset = ticksOf(options["offset"]),
                .clock = ticksOf(options["clock"]),
                .pcrPid = pidIn(options["pcrPid"]),
                .hasOtherClocks = flagOf(options["hasOtherClocks"]),
                .pids = {},
                .dropsUnlisted = isSet(options["dropsUnlisted"]),
                .keepsRate = isSet(options["keepsRate"]),
                .tables = packetsOf(options["tables"])};
    const auto pids = arrayOf<std::uint16_t>(options["pids"], napi_uint16_array);
    for (std::size_t at = 0; at + 1 < pids.size(); at += 2) {
      patch.pids.emplace_back(pids[at] & kNullPid, pids[at + 1] & kNullPid);
    }
    engine().entry(idOf(info[0])).patch = std::make_shared<const Patch>(std::move(patch));
  }

  /// (stream, start, end, flags, packets), or (stream, start, end, flags, address, count, stride).
  Napi::Value push(Info info) {
    Engine::Entry& entry = engine().entry(idOf(info[0]));
    const Ticks start = ticksOf(info[1]);
    const Ticks end = std::max(start, endOf(info[2]));
    const auto flags = numberIn<unsigned>(info[3], 0, 2 * kLast - 1);
    const bool isWritten = !info[4].IsNumber();
    std::vector<std::uint8_t> written = isWritten ? packetsOf(info[4]) : std::vector<std::uint8_t>{};
    const auto count = isWritten ? written.size() / kPacketBytes : numberIn<std::size_t>(info[5], 1, UINT32_MAX);
    const auto stride = isWritten ? kPacketBytes : numberIn<std::size_t>(info[6], kPacketBytes, UINT8_MAX);
    const auto extent = isWritten ? std::span<const std::uint8_t>{}
                                  : engine().extent(sizeOf(info[4]), (count - 1) * stride + kPacketBytes);
    RunQueue& queue = entry.program.queue;
    queue.reclaim(entry.program.status.firstRunInUse.get());
    if (queue.isFull()) {
      throw std::length_error("the stream's queue is full");
    }
    const RunId id = queue.push([&](Run& run) {
      run.written = std::move(written);
      run.place(isWritten ? run.written : extent, count, start, end);
      run.stride = stride;
      run.flags = flags;
      run.patch = entry.patch;
    });
    return Napi::Number::New(info.Env(), static_cast<double>(id));
  }

  Napi::Value written(Info info) {
    const Run& run = engine().entry(idOf(info[0])).program.queue.at(numberIn<RunId>(info[1], 0, kLargest));
    return {info.Env(), Napi::Buffer<std::uint8_t>::Copy(info.Env(), run.written.data(), run.written.size())};
  }

  /// Keeps the pacer off a stream until `letGo`, and returns where its shaper stands.
  Napi::Value hold(Info info) {
    Engine::Entry& entry = engine().entry(idOf(info[0]));
    entry.hold.lock();
    return standingOf(info.Env(), entry);
  }

  /// (stream, run, packets to keep, end): drops what is queued after that. A filler run gets the new end.
  void cut(Info info) {
    Engine::Entry& entry = engine().entry(idOf(info[0]));
    const auto id = numberIn<RunId>(info[1], 0, kLargest);
    const std::size_t keep = sizeOf(info[2]);
    const Ticks end = endOf(info[3]);
    Shaper& shaper = entry.program.shaper;
    if (!entry.hold.owns_lock() || id < shaper.run().id || (id == shaper.run().id && keep < shaper.index())) {
      throw std::logic_error("a cut needs a hold, and a point that has not been sent");
    }
    Run& last = entry.program.queue.dropAfter(id);
    last.count = std::min(last.count, keep);
    last.end = end;
    last.flags &= ~kLast;
    shaper.rejoin();
  }

  void letGo(Info info) {
    Engine::Entry& entry = engine().entry(idOf(info[0]));
    if (entry.carrier != nullptr && entry.hold) {
      entry.carrier->multiplexer->refresh();
    }
    entry.hold.unlock();
  }

  void status(Info info) { writeStatus(engine().entry(idOf(info[0])), arrayOf<double>(info[1], napi_float64_array)); }

  /// (stream, horizon, most datagrams): their bytes, and the time and length of each.
  Napi::Value pull(Info info) {
    std::vector<std::uint8_t> bytes;
    std::vector<double> index;
    const auto most = numberIn<std::size_t>(info[2], 0, UINT16_MAX);
    engine().pull(idOf(info[0]), ticksOf(info[1]), most, [&](const Message& message, Ticks time) {
      bytes.resize(bytes.size() + message.bytes);
      gather(message, std::span(bytes).last(message.bytes));
      index.insert(index.end(), {toNumber(time), static_cast<double>(message.bytes)});
    });
    Napi::Object result = Napi::Object::New(info.Env());
    result["bytes"] = Napi::Buffer<std::uint8_t>::Copy(info.Env(), bytes.data(), bytes.size());
    result["index"] = toArray(info.Env(), index);
    return result;
  }

  Napi::Value stats(Info info) { return countersOf(info.Env(), engine()); }

  void close(Info /*info*/) { engine_.reset(); }

  std::unique_ptr<Engine> engine_;
};

Napi::Value ceiling(Info info) {
  const Napi::Object options = objectOf(info[0]);
  const Ceiling measured = measureCeiling(routeOf(options), addressOf(options, "host", "port"), flagOf(info[3]),
                                          numberIn<std::size_t>(info[1], 1, Batch::kBurstDatagrams),
                                          std::chrono::duration<double>{numberIn<double>(info[2], 0, 60)});
  return toArray(info.Env(), std::array{static_cast<double>(measured.bytes), measured.cpuTime.count()});
}

} // namespace

void defineEngine(Napi::Object exports) {
  const Napi::Env env = exports.Env();
  exports["Engine"] = EngineBinding::define(env);
  exports["measureCeiling"] = Napi::Function::New<ceiling>(env);
  defineStatistics(exports);
}

} // namespace slicecast
