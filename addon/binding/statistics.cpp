#include "binding/statistics.h"

namespace slicecast {
namespace {

/// The one definition of a stream's status: it gives `field` each name and value.
template <typename Field>
void forEachStatus(const Program::Status& program, const Output::Status& output, Field field) {
  field("state", program.state);
  field("firstRunInUse", program.firstRunInUse);
  field("time", program.ticks);
  field("latePackets", program.latePackets);
  field("sentBytes", output.sentBytes);
  field("sentDatagrams", output.sentDatagrams);
  field("droppedDatagrams", output.droppedDatagrams);
  field("errors", output.errors);
  field("errno", output.error);
  field("slipped", output.slippedTicks);
  field("capDelays", output.capDelays);
}

constexpr std::array kStates{std::pair{Shaper::State::flowing, "flowing"}, std::pair{Shaper::State::starved, "starved"},
                             std::pair{Shaper::State::finished, "finished"},
                             std::pair{Shaper::State::overrun, "overrun"}};

template <typename Value> void append(Napi::Array& list, const Value& value) { list.Set(list.Length(), value); }

Napi::Object countersOf(Napi::Env env, Pacer& pacer) {
  const Pacer::Counters& counters = pacer.counters();
  const Scheduler::Counters& timing = pacer.timing();
  Napi::Object result = Napi::Object::New(env);
  result["realtime"] = pacer.isRealtime();
  result["cpuSeconds"] = pacer.cpuTime().count();
  result["sentBytes"] = toNumber(counters.bytes);
  result["sentDatagrams"] = toNumber(counters.datagrams);
  result["sentMessages"] = toNumber(counters.messages);
  result["zeroCopyMessages"] = toNumber(counters.zeroCopyMessages);
  result["fastPathMessages"] = toNumber(counters.fastPathMessages);
  result["droppedDatagrams"] = toNumber(counters.droppedDatagrams);
  result["sending"] = toNumber(counters.sendingTicks);
  result["slips"] = toNumber(timing.slips);
  result["latenessSum"] = toNumber(timing.latenessTicks);
  Napi::Array lateness = Napi::Array::New(env);
  for (const auto& bucket : timing.lateness) {
    append(lateness, toNumber(bucket));
  }
  result["lateness"] = lateness;
  return result;
}

} // namespace

void defineStatistics(Napi::Object exports) {
  const Napi::Env env = exports.Env();
  Napi::Array fields = Napi::Array::New(env);
  forEachStatus({}, {}, [&](const char* name, const auto& /*value*/) { append(fields, name); });
  exports["statusFields"] = fields;
  Napi::Array states = Napi::Array::New(env);
  for (const auto& [state, name] : kStates) {
    states.Set(static_cast<std::uint32_t>(state), name);
  }
  exports["shaperStates"] = states;
  const std::vector<double> bounds(Scheduler::kLatenessMicroseconds.begin(), Scheduler::kLatenessMicroseconds.end());
  exports["latenessMicroseconds"] = toArray(env, bounds);
}

void writeStatus(const Engine::Entry& entry, std::span<double> into) {
  std::size_t at = 0;
  forEachStatus(entry.program.status, entry.output.status, [&](const char* /*name*/, const auto& value) {
    if (at < into.size()) {
      into[at++] = toNumber(value);
    }
  });
}

Napi::Object standingOf(Napi::Env env, Engine::Entry& entry) {
  Shaper& shaper = entry.program.shaper;
  Napi::Object standing = Napi::Object::New(env);
  standing["run"] = static_cast<double>(shaper.run().id);
  standing["index"] = static_cast<double>(shaper.index());
  standing["time"] = toNumber(shaper.time());
  standing["state"] = std::ranges::find(kStates, shaper.state(), &decltype(kStates)::value_type::first)->second;
  standing["rtpSequence"] = static_cast<double>(entry.output.rtpSequence());
  Napi::Array list = Napi::Array::New(env);
  shaper.pids().forEach([&](PidState& state) {
    if (state.stamps != 0) {
      const PidStamps& stamps = shaper.pids().stampsOf(state);
      Napi::Object last = Napi::Object::New(env);
      last["pid"] = static_cast<double>(state.pid);
      last["dts"] = toNumber(stamps.dts);
      last["latestPts"] = toNumber(stamps.latestPts);
      last["step"] = toNumber(stamps.step);
      append(list, last);
    }
  });
  standing["stamps"] = list;
  return standing;
}

Napi::Object countersOf(Napi::Env env, const Engine& engine) {
  Napi::Array pacers = Napi::Array::New(env);
  for (const std::unique_ptr<Pacer>& pacer : engine.pacers()) {
    append(pacers, countersOf(env, *pacer));
  }
  Napi::Object result = Napi::Object::New(env);
  result["unsegmentedStreams"] = static_cast<double>(engine.unsegmentedStreams());
  result["pacers"] = pacers;
  return result;
}

} // namespace slicecast
