// Array types and checks that every kernel shares.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdint>
#include <stdexcept>
#include <utility>
#include <vector>

namespace nb = nanobind;

// One copy of a hot loop per vector width; the loader picks the widest that the processor has.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(DECIBAN_ONE_TARGET)
#define VECTORISED \
  __attribute__((flatten, target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

template <class T, size_t Dims = 1>
using In = nb::ndarray<const T, nb::ndim<Dims>, nb::c_contig, nb::device::cpu>;
template <class T, size_t Dims = 1>
using Out = nb::ndarray<T, nb::ndim<Dims>, nb::c_contig, nb::device::cpu>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

// Reaches Python as a ValueError. GCC assumes that a VECTORISED function never throws, so those
// return a flag and their caller checks it.
inline void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

// Hands a vector to NumPy without a copy. Needs the GIL.
template <class T>
nb::ndarray<nb::numpy, T, nb::ndim<1>> to_numpy(std::vector<T>&& values) {
  auto* kept = new std::vector<T>(std::move(values));
  kept->reserve(1);
  nb::capsule owner(kept, [](void* p) noexcept { delete static_cast<std::vector<T>*>(p); });
  return {kept->data(), {kept->size()}, owner};
}

template <class Work>
void without_gil(Work work) {
  nb::gil_scoped_release released;
  work();
}
