// Numbers of any type and layout, read in place a tile at a time.
#pragma once

#include <algorithm>
#include <bit>
#include <cstring>

#include "lanes.hpp"
#include "spans.hpp"

BEGIN_LOOPS

// Asks for a tile's memory a line at a time, so that it arrives while the tile before is worked on.
struct Lookahead {
  const char* run = nullptr;
  int64_t runs = 0, length = 0, stride = 0, at = 0;

  void next() {
    if (runs <= 0) return;
    ::prefetch(run + at);
    if ((at += 64) >= length) at = 0, run += stride, --runs;
  }
};

// The NaN of a cell that its row lacks. Any other NaN is a gap, which bins give a code of its own.
constexpr double kAbsent = std::bit_cast<double>(uint64_t{0x7FF8'0000'0000'0AB5});

class Matrix {
 public:
  using Whole = Span<const void, 2, false>;
  using Column = Span<const void, 1, false>;

  int64_t rows = 0, columns = 0;

  explicit Matrix(const Whole& whole)
      : rows(whole.shape(0)), columns(whole.shape(1)), whole_(whole) {
    require(visit(whole.type, [](auto) {}), "unsupported number type");
  }

  explicit Matrix(const std::vector<Column>& parts) : columns(parts.size()), parts_(parts) {
    rows = parts.empty() ? 0 : parts[0].shape(0);
    for (const Column& part : parts) {
      require(int64_t(part.shape(0)) == rows, "columns differ in length");
      require(visit(part.type, [](auto) {}), "unsupported number type");
    }
  }

  bool is_row_major() const { return parts_.empty() && whole_.stride(1) == 1 && columns > 1; }

  // Whether each row runs on into the next, so that `by_row` may read several as one.
  bool is_one_run() const { return is_row_major() && whole_.stride(0) == columns; }

  // Sets tile[j * step + i] to convert(j, cell), for `height` rows and `width` columns.
  template <class T, class Convert>
  void by_column(int64_t row, int64_t height, int64_t column, int64_t width, T* __restrict tile,
                 int64_t step, Convert convert) const {
    for_columns(row, column, width, [&](int64_t j, auto cells, int64_t stride) {
      T* __restrict to = tile + j * step;
      if (stride == 1) {
        ::prefetch(cells.start + 2 * height * sizeof cells[0]);
        for (int64_t i = 0; i < height; ++i) to[i] = convert(column + j, cells[i]);
      } else {
        UNROLL(8)
        for (int64_t i = 0; i < height; ++i) to[i] = convert(column + j, cells[i * stride]);
      }
    });
  }

  // Sets tile[i * step + j] to convert(j, cell), for `height` rows and `width` columns.
  template <class T, class Convert>
  void by_row(int64_t row, int64_t height, int64_t column, int64_t width, T* __restrict tile,
              int64_t step, Convert convert) const {
    if (!is_row_major()) {
      return for_columns(row, column, width, [&](int64_t j, auto cells, int64_t stride) {
        UNROLL(4)
        for (int64_t i = 0; i < height; ++i)
          tile[i * step + j] = convert(column + j, cells[i * stride]);
      });
    }
    const int64_t stride = whole_.stride(0);
    visit(whole_.type, [&](auto zero) {
      for (int64_t i = 0; i < height; ++i) {
        const Run<decltype(zero)> cells(whole_.data(), (row + i) * stride + column);
        T* __restrict to = tile + i * step;
        for (int64_t j = 0; j < width; ++j) to[j] = convert(column + j, cells[j]);
      }
    });
  }

  // The tile after the given one, where tiles go along the columns and then down the rows.
  Lookahead after(int64_t row, int64_t height, int64_t column, int64_t width) const {
    if ((column += width) >= columns) column = 0, row += height;
    Lookahead ahead = at(row, height, column, width);
    ahead.length += 63;  // A run seldom starts on a line, so it reaches into one more.
    return ahead;
  }

  Lookahead at(int64_t row, int64_t height, int64_t column, int64_t width) const {
    if (!parts_.empty() || row >= rows) return {};
    height = std::min(height, rows - row), width = std::min(width, columns - column);
    const int64_t size = whole_.type.bytes;
    const int64_t down = whole_.stride(0) * size, along = whole_.stride(1) * size;
    const char* first = static_cast<const char*>(whole_.data()) + row * down + column * along;
    if (!is_row_major()) return {first, width, height * size, along};
    if (down == width * size) return {first, 1, height * down, 0};
    return {first, height, width * size, down};
  }

  // The first of a list of columns, if it is a plain array of T.
  template <class T>
  const T* array() const {
    const Column& part = parts_[0];
    const bool is_aligned = reinterpret_cast<uintptr_t>(part.data()) % sizeof(T) == 0;
    const bool fits = part.type == kTypeOf<T> && part.stride(0) == 1 && is_aligned;
    return fits ? static_cast<const T*>(part.data()) : nullptr;
  }

  // Asks for some rows of the first of a list of columns.
  ALWAYS_INLINE void prefetch(int64_t row, int64_t height) const {
    const int64_t stride = parts_[0].stride(0) * parts_[0].type.bytes;
    const char* first = static_cast<const char*>(parts_[0].data()) + row * stride;
    for (int64_t k = 0; k < std::min<int64_t>(stride, 8) * height + 63; k += 64)
      ::prefetch(first + k);
  }

 private:
  Whole whole_;
  std::vector<Column> parts_;

  template <class T>
  struct Run {
    const char* start;

    Run(const void* data, int64_t first)
        : start(static_cast<const char*>(data) + first * int64_t(sizeof(T))) {}

    T operator[](int64_t i) const {  // Buffers from files and memory maps may be unaligned.
      T value;
      std::memcpy(&value, start + i * int64_t(sizeof(T)), sizeof(T));
      return value;
    }
  };

  template <class Visitor>
  static bool visit(NumberType type, Visitor visitor) {
    const auto any = [&](auto... zero) {
      return ((type == kTypeOf<decltype(zero)> && (visitor(zero), true)) || ...);
    };
    return any(double(), int32_t(), int64_t(), float(), uint8_t(), int8_t(), int16_t(), uint16_t(),
               uint32_t(), uint64_t());
  }

  // Calls work(j, cells, stride) for `width` columns, each from `row` on.
  template <class Work>
  void for_columns(int64_t row, int64_t column, int64_t width, Work work) const {
    const int64_t together = parts_.empty() ? width : 1;
    for (int64_t first = 0; first < width; first += together) {
      const Column* part = parts_.empty() ? nullptr : &parts_[column + first];
      const void* data = part ? part->data() : whole_.data();
      const int64_t down = part ? part->stride(0) : whole_.stride(0);
      const int64_t along = part ? 0 : whole_.stride(1);
      visit(part ? part->type : whole_.type, [&](auto zero) {
        for (int64_t j = first; j < first + together; ++j)
          work(j, Run<decltype(zero)>(data, row * down + (column + j) * along), down);
      });
    }
  }
};

// The `convert` that leaves a cell's value as it is.
inline constexpr auto as_double = [](int64_t, auto cell) { return double(cell); };

END_LOOPS

// `by_column` and `by_row` with `as_double`. Each holds a loop for every type and vector width, so
// it is compiled once, not into each of its callers.
void read_columns(const Matrix& cells, int64_t row, int64_t height, int64_t column, int64_t width,
                  double* tile, int64_t step);
void read_rows(const Matrix& cells, int64_t row, int64_t height, int64_t column, int64_t width,
               double* tile, int64_t step);
