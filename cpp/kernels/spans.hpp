// Views of arrays, which are all that a kernel knows of its caller.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <vector>

#include "platform.hpp"

struct NumberType {
  char kind = 0;  // f, i or u, as in NumPy.
  int bytes = 0;

  bool operator==(const NumberType&) const = default;
};

template <class T>
constexpr NumberType kTypeOf = {
    std::is_floating_point_v<T> ? 'f' : (std::is_signed_v<T> ? 'i' : 'u'), sizeof(T)};

// With T void, the numbers may be of any type. Strides count numbers, not bytes.
template <class T, size_t Dims, bool Contiguous>
struct Span {
  T* start = nullptr;
  std::array<int64_t, Dims> extents{}, strides{};
  NumberType type;
  std::shared_ptr<const void> owner;

  T* data() const { return start; }
  size_t shape(size_t axis) const { return extents[axis]; }
  int64_t stride(size_t axis) const { return strides[axis]; }
  size_t size() const {
    size_t count = 1;
    for (int64_t extent : extents) count *= extent;
    return count;
  }
  decltype(auto) operator()(int64_t i) const { return start[i]; }
  decltype(auto) operator()(int64_t i, int64_t j) const { return start[i * extents[1] + j]; }
};

template <class T, size_t Dims = 1>
using In = Span<const T, Dims, true>;
template <class T, size_t Dims = 1>
using Out = Span<T, Dims, true>;
using Strided = Span<const double, 2, false>;

// Reaches Python as a ValueError.
inline void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}
