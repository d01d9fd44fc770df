// The binding: the only folder that knows Node-API. Each subject has a .cpp that checks every argument, and a .ts
// beside it that gives it types.
#pragma once

#include "binding/values.h"
#include "storing/arena.h"

#include <memory>

namespace slicecast {

/// Each adds its subject to the module's exports.
void defineArena(Napi::Object exports);
void defineEngine(Napi::Object exports);
void defineFileLock(Napi::Object exports);
void definePacketizer(Napi::Object exports);
void defineReceiver(Napi::Object exports);
void defineTcp(Napi::Object exports);

/// The arena behind a JavaScript object. Throws unless it is one, and open.
std::shared_ptr<Arena> arenaOf(const Napi::Value& value);

} // namespace slicecast
