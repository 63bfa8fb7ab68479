// Between Python's objects and the kernels' spans, vectors and strings.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <string>
#include <string_view>

#include "kernels/spans.hpp"

namespace nb = nanobind;

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

template <class T, size_t Dims, bool Contiguous>
struct nanobind::detail::type_caster<Span<T, Dims, Contiguous>> {
  using Result = Span<T, Dims, Contiguous>;
  using Number = std::conditional_t<std::is_void_v<T>, nb::ro, T>;
  using Array =
      std::conditional_t<Contiguous, ndarray<Number, nb::ndim<Dims>, c_contig, device::cpu>,
                         ndarray<Number, nb::ndim<Dims>, device::cpu>>;
  NB_TYPE_CASTER(Result, make_caster<Array>::Name)

  bool from_python(handle source, auto flags, cleanup_list* cleanup) noexcept {
    make_caster<Array> caster;
    // A kernel must never write into a converted copy.
    if (!std::is_const_v<T>) flags &= ~decltype(flags)(cast_flags::convert);
    if (source.is_none() || !caster.from_python(source, flags, cleanup)) return false;
    const auto array = std::make_shared<Array>(std::move(caster.value));
    value.start = static_cast<T*>(array->data());
    for (size_t axis = 0; axis < Dims; ++axis)
      value.extents[axis] = array->shape(axis), value.strides[axis] = array->stride(axis);
    using Code = dlpack::dtype_code;
    const Code code = Code(array->dtype().code);
    const bool is_unsigned = code == Code::UInt || code == Code::Bool;
    const char kind = is_unsigned ? 'u' : code == Code::Int ? 'i' : code == Code::Float ? 'f' : 0;
    value.type = {kind, int(array->itemsize())};
    value.owner = array;
    return true;
  }
};

// Hands a vector to NumPy without a copy. Needs the GIL.
template <class T>
nb::ndarray<nb::numpy, T, nb::ndim<1>> to_numpy(std::vector<T>&& values) {
  auto* kept = new std::vector<T>(std::move(values));
  kept->reserve(1);
  nb::capsule owner(kept, [](void* p) noexcept { delete static_cast<std::vector<T>*>(p); });
  return {kept->data(), {kept->size()}, owner};
}

inline std::string_view view(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
inline nb::bytes to_bytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }

template <class Work>
auto without_gil(Work work) {
  nb::gil_scoped_release released;
  return work();
}

// Keeps the GIL for a single row, whose work takes less time than handing it over.
template <class Work>
auto without_gil(int64_t rows, Work work) {
  return rows > 1 ? without_gil(work) : work();
}
