// Reads and checks what JavaScript passes, and makes what it gets back.
#pragma once

#include "shaping/packet.h"
#include "system/published.h"

#include <napi.h>

#include <cmath>
#include <string>
#include <vector>

namespace slicecast {

using Info = const Napi::CallbackInfo&;

/// The largest integer that JavaScript holds exactly; as a run's end, it stands for never.
inline constexpr double kLargest = 9007199254740991.0;
inline constexpr double kMostArenaBytes = 17592186044416.0;
inline constexpr std::size_t kMostWrittenBytes = std::size_t{16} << 20;

template <typename T> T numberIn(const Napi::Value& value, double least, double most) {
  const double number = value.As<Napi::Number>().DoubleValue();
  if (std::isnan(number) || number < least || number > most) {
    throw Napi::RangeError::New(value.Env(), "a number is out of range: " + std::to_string(number));
  }
  return static_cast<T>(number);
}

inline std::size_t sizeOf(const Napi::Value& value) { return numberIn<std::size_t>(value, 0, kMostArenaBytes); }
inline std::uint32_t idOf(const Napi::Value& value) { return numberIn<std::uint32_t>(value, 0, UINT32_MAX); }
inline Ticks ticksOf(const Napi::Value& value) { return Ticks{numberIn<std::int64_t>(value, -kLargest, kLargest)}; }
inline Ticks endOf(const Napi::Value& value) {
  return ticksOf(value).count() == static_cast<std::int64_t>(kLargest) ? kNever : ticksOf(value);
}
inline Pid pidIn(const Napi::Value& value) { return numberIn<Pid>(value, 0, kNullPid); }
inline bool flagOf(const Napi::Value& value) { return value.As<Napi::Boolean>().Value(); }
/// A flag that may be left out.
inline bool isSet(const Napi::Value& value) { return !value.IsUndefined() && flagOf(value); }
inline std::string textOf(const Napi::Value& value) { return value.As<Napi::String>().Utf8Value(); }

inline Napi::Object objectOf(const Napi::Value& value) {
  if (!value.IsObject()) {
    throw Napi::TypeError::New(value.Env(), "an object is needed");
  }
  return value.As<Napi::Object>();
}

template <typename T> std::span<T> arrayOf(const Napi::Value& value, napi_typedarray_type type) {
  if (!value.IsTypedArray() || value.As<Napi::TypedArray>().TypedArrayType() != type) {
    throw Napi::TypeError::New(value.Env(), "a typed array of another kind is needed");
  }
  auto array = value.As<Napi::TypedArrayOf<T>>();
  return {array.Data(), array.ElementLength()};
}

template <typename Read> auto listOf(const Napi::Value& value, Read read) -> std::vector<decltype(read(value))> {
  if (!value.IsArray() || value.As<Napi::Array>().Length() > UINT16_MAX) {
    throw Napi::TypeError::New(value.Env(), "a list is needed");
  }
  std::vector<decltype(read(value))> items(value.As<Napi::Array>().Length());
  for (std::uint32_t at = 0; at < items.size(); ++at) {
    items[at] = read(value.As<Napi::Array>().Get(at));
  }
  return items;
}

inline std::vector<std::uint8_t> packetsOf(const Napi::Value& value) {
  const auto bytes = arrayOf<std::uint8_t>(value, napi_uint8_array);
  if (bytes.size() % kPacketBytes != 0 || bytes.size() > kMostWrittenBytes) {
    throw Napi::RangeError::New(value.Env(), "whole packets are needed");
  }
  return {bytes.begin(), bytes.end()};
}

template <typename T> double toNumber(const Published<T>& value) { return static_cast<double>(value.get()); }
inline double toNumber(Ticks time) { return std::clamp(static_cast<double>(time.count()), -kLargest, kLargest); }

inline Napi::Float64Array toArray(Napi::Env env, std::span<const double> numbers) {
  auto array = Napi::Float64Array::New(env, numbers.size());
  std::ranges::copy(numbers, array.Data());
  return array;
}

} // namespace slicecast
