// A shaper's state on its way to another process. Every value crosses under its name, since that may be another
// release.
#pragma once

#include "binding/values.h"
#include "sending/engine.h"

namespace slicecast {

/// How a held stream and the `members` of its multiplex will stand at its time `until`.
Napi::Object forecastOf(Napi::Env env, Engine::Entry& entry, std::span<Engine::Entry* const> members, Ticks until);
Shaper::Snapshot snapshotIn(const Napi::Value& value);

} // namespace slicecast
