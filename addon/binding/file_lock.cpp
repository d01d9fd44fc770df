#include "binding/module.h"
#include "system/descriptor.h"

#include <sys/file.h>

#include <climits>

namespace slicecast {
namespace {

Napi::Value tryLock(Info info) {
  const bool locked = flock(numberIn<int>(info[0], 0, INT_MAX), LOCK_EX | LOCK_NB) == 0;
  require(locked || errno == EWOULDBLOCK, "flock");
  return Napi::Boolean::New(info.Env(), locked);
}

} // namespace

void defineFileLock(Napi::Object exports) { exports.Set("tryLock", Napi::Function::New(exports.Env(), tryLock)); }

} // namespace slicecast
