// What the engine tells JavaScript of its streams and pacers. Every value crosses under its name.
#pragma once

#include "binding/values.h"
#include "sending/engine.h"

namespace slicecast {

/// Exports the names of a stream's status and of its states, and the bounds of the lateness histogram.
void defineStatistics(Napi::Object exports);

/// Writes a stream's status in the order of those names. It is read so often that it makes no object.
void writeStatus(const Engine::Entry& entry, std::span<double> into);
/// Where a held stream's shaper stands.
Napi::Object standingOf(Napi::Env env, Engine::Entry& entry);
Napi::Object countersOf(Napi::Env env, const Engine& engine);

} // namespace slicecast
