// Numbers of any type and layout, read in place a tile at a time.
#pragma once

#include <algorithm>
#include <cstring>

#include "common.hpp"

class Matrix {
 public:
  using Whole = nb::ndarray<nb::ro, nb::ndim<2>, nb::device::cpu>;
  using Column = nb::ndarray<nb::ro, nb::ndim<1>, nb::device::cpu>;

  int64_t rows = 0, columns = 0;

  explicit Matrix(const Whole& whole)
      : rows(whole.shape(0)), columns(whole.shape(1)), whole_(whole) {
    require(visit(whole.dtype(), [](auto) {}), "unsupported number type");
  }

  explicit Matrix(const std::vector<Column>& parts) : columns(parts.size()), parts_(parts) {
    rows = parts.empty() ? 0 : parts[0].shape(0);
    for (const Column& part : parts) {
      require(int64_t(part.shape(0)) == rows, "columns differ in length");
      require(visit(part.dtype(), [](auto) {}), "unsupported number type");
    }
  }

  // Sets tile[j * step + i] to convert(j, cell), for `height` rows and `width` columns.
  template <class T, class Convert>
  void by_column(int64_t row, int64_t height, int64_t column, int64_t width, T* tile, int64_t step,
                 Convert convert) const {
    for (int64_t j = 0; j < width; ++j) {
      const auto cell = [&](auto value) { return convert(column + j, value); };
      if (parts_.empty()) {
        const int64_t first = row * whole_.stride(0) + (column + j) * whole_.stride(1);
        copy(whole_, first, whole_.stride(0), height, tile + j * step, 1, cell);
      } else {
        const Column& part = parts_[column + j];
        copy(part, row * part.stride(0), part.stride(0), height, tile + j * step, 1, cell);
      }
    }
  }

  // Sets tile[i * step + j] to the cell, for `height` rows and `width` columns.
  void by_row(int64_t row, int64_t height, int64_t column, int64_t width, double* tile,
              int64_t step) const {
    const auto cell = [](auto value) { return double(value); };
    for (int64_t i = 0; parts_.empty() && i < height; ++i) {
      const int64_t first = (row + i) * whole_.stride(0) + column * whole_.stride(1);
      copy(whole_, first, whole_.stride(1), width, tile + i * step, 1, cell);
    }
    for (int64_t j = 0; !parts_.empty() && j < width; ++j) {
      const Column& part = parts_[column + j];
      copy(part, row * part.stride(0), part.stride(0), height, tile + j, step, cell);
    }
  }

 private:
  Whole whole_;
  std::vector<Column> parts_;

  template <class Visitor>
  static bool visit(nb::dlpack::dtype type, Visitor visitor) {
    if (type == nb::dtype<bool>()) type = nb::dtype<uint8_t>();
    const auto any = [&](auto... zero) {
      return ((type == nb::dtype<decltype(zero)>() && (visitor(zero), true)) || ...);
    };
    return any(double(), int32_t(), int64_t(), float(), uint8_t(), int8_t(), int16_t());
  }

  template <class Array, class T, class Convert>
  static void copy(const Array& from, int64_t first, int64_t stride, int64_t count,
                   T* __restrict to, int64_t step, Convert convert) {
    visit(from.dtype(), [&](auto zero) {
      const char* start = static_cast<const char*>(from.data()) + first * int64_t(sizeof zero);
      const auto at = [&](int64_t i) {  // Buffers from files and memory maps may be unaligned.
        decltype(zero) value;
        std::memcpy(&value, start + i * int64_t(sizeof zero), sizeof zero);
        return convert(value);
      };
      if (stride == 1 && step == 1) {
        for (int64_t i = 0; i < count; ++i) to[i] = at(i);
      } else {
        for (int64_t i = 0; i < count; ++i) to[i * step] = at(i * stride);
      }
    });
  }
};
