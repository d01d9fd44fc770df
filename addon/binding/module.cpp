#include "binding/module.h"

namespace {

Napi::Object define(Napi::Env /*env*/, Napi::Object exports) {
  slicecast::defineArena(exports);
  slicecast::defineEngine(exports);
  slicecast::defineFileLock(exports);
  slicecast::definePacketizer(exports);
  slicecast::defineReceiver(exports);
  slicecast::defineTcp(exports);
  return exports;
}

} // namespace

NODE_API_MODULE(slicecast, define)
