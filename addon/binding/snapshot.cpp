#include "binding/snapshot.h"

#include "sending/forecast.h"

namespace slicecast {
namespace {

Napi::Object objectFrom(Napi::Env env, const Shaper::Snapshot::OfPid& ofPid) {
  const auto& [state, stamps] = ofPid;
  Napi::Object result = Napi::Object::New(env);
  result["pid"] = static_cast<double>(state.pid);
  result["counter"] = static_cast<double>(state.counter);
  result["shift"] = static_cast<double>(state.shift);
  result["isNumbered"] = state.isNumbered;
  result["rebases"] = state.rebases;
  result["owesDiscontinuity"] = static_cast<bool>(state.owesDiscontinuity);
  result["isStamped"] = static_cast<bool>(state.isStamped);
  if (stamps) {
    Napi::Object last = Napi::Object::New(env);
    last["step"] = toNumber(stamps->step);
    last["dts"] = toNumber(stamps->dts);
    last["latestPts"] = toNumber(stamps->latestPts);
    result["stamps"] = last;
  }
  return result;
}

/// A time that has not been yet stays so.
Ticks stampIn(const Napi::Value& value) {
  return ticksOf(value).count() == -static_cast<std::int64_t>(kLargest) ? -kNever : ticksOf(value);
}

Shaper::Snapshot::OfPid pidStateIn(const Napi::Value& value) {
  const Napi::Object from = objectOf(value);
  Shaper::Snapshot::OfPid result{.state = {.pid = pidIn(from["pid"]),
                                           .counter = numberIn<std::uint8_t>(from["counter"], 0, 15),
                                           .shift = numberIn<std::uint8_t>(from["shift"], 0, 15),
                                           .isNumbered = flagOf(from["isNumbered"]),
                                           .rebases = flagOf(from["rebases"]),
                                           .owesDiscontinuity = flagOf(from["owesDiscontinuity"]),
                                           .isStamped = flagOf(from["isStamped"])},
                                 .stamps = {}};
  if (const Napi::Value stamps = from["stamps"]; !stamps.IsUndefined()) {
    const Napi::Object last = objectOf(stamps);
    result.stamps = {
        .step = ticksOf(last["step"]), .dts = stampIn(last["dts"]), .latestPts = stampIn(last["latestPts"])};
  }
  return result;
}

Napi::Object objectFrom(Napi::Env env, const Shaper::Snapshot& snapshot) {
  Napi::Object result = Napi::Object::New(env);
  result["slot"] = static_cast<double>(snapshot.slot);
  result["time"] = toNumber(snapshot.time);
  result["lastPcr"] = toNumber(snapshot.lastPcr);
  result["lastTables"] = toNumber(snapshot.lastTables);
  result["tableBytes"] = static_cast<double>(snapshot.tableBytes);
  result["owesPcr"] = snapshot.owesPcr;
  result["owesTables"] = snapshot.owesTables;
  Napi::Array pids = Napi::Array::New(env);
  for (const auto& ofPid : snapshot.pids) {
    pids.Set(pids.Length(), objectFrom(env, ofPid));
  }
  result["pids"] = pids;
  return result;
}

Napi::Object programIn(Napi::Env env, const Forecast& forecast, const Program& program) {
  Shaper& shaper = forecast.shaperOf(program);
  Napi::Object result = Napi::Object::New(env);
  result["isFlowing"] = shaper.state() == Shaper::State::flowing;
  result["run"] = static_cast<double>(shaper.run().id);
  result["index"] = static_cast<double>(shaper.index());
  result["packets"] = static_cast<double>(forecast.packetsOf(program));
  result["origin"] = toNumber(forecast.originOf(program));
  result["shaper"] = objectFrom(env, shaper.snapshot());
  return result;
}

} // namespace

Napi::Object forecastOf(Napi::Env env, Engine::Entry& entry, std::span<Engine::Entry* const> members, Ticks until) {
  const Forecast forecast(entry.program, entry.multiplexer.get(), until);
  Napi::Object result = programIn(env, forecast, entry.program);
  result["lastDue"] = toNumber(forecast.lastDue());
  result["rtpSequence"] = static_cast<double>((entry.output.rtpSequence() + forecast.datagrams()) & UINT16_MAX);
  Napi::Array list = Napi::Array::New(env);
  for (const Engine::Entry* member : members) {
    list.Set(list.Length(), programIn(env, forecast, member->program));
  }
  result["members"] = list;
  // The pacer sets the epoch before it first takes the hold.
  if (entry.isStarted && entry.output.status.sentDatagrams.get() > 0) {
    result["now"] = toNumber(monotonicNow() - entry.output.schedule.epoch);
  }
  return result;
}

Shaper::Snapshot snapshotIn(const Napi::Value& value) {
  const Napi::Object from = objectOf(value);
  return {.slot = numberIn<std::int64_t>(from["slot"], 0, kLargest),
          .time = ticksOf(from["time"]),
          .lastPcr = ticksOf(from["lastPcr"]),
          .lastTables = ticksOf(from["lastTables"]),
          .tableBytes = sizeOf(from["tableBytes"]),
          .owesPcr = flagOf(from["owesPcr"]),
          .owesTables = flagOf(from["owesTables"]),
          .pids = listOf(from["pids"], pidStateIn)};
}

} // namespace slicecast
