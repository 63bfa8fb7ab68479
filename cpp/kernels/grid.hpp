// Finding each row's cells. A term is up to three axes whose codes pick one cell of a table.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "checks.hpp"
#include "lanes.hpp"
#include "matrix.hpp"
#include "values.hpp"

BEGIN_LOOPS

namespace grids {

constexpr int64_t kRows = 256, kTerms = 16, kTile = 2048;

// A code as an index, or -1 outside the column's size. A fraction is cut off.
template <class Code>
inline int32_t inside(Code code, int64_t size) {
  if constexpr (std::is_integral_v<Code>) return uint64_t(code) < uint64_t(size) ? code : -1;
  const bool fits = (double(code) > -1) & (double(code) < double(size));
  return int32_t(fits ? code : Code(0)) - !fits;
}

// The cells of some rows and terms: that of row + i and first + t is cell[i * down + t * along].
struct Found {
  const uint32_t* cell;
  int64_t row, height, first, terms, down, along;
};

using Work = std::function<void(const Found&, Lookahead&)>;

// Numbers as bins. A bin holds its upper edge, the last code is NaN's, and a number that is absent
// or outside the span has code -1.
struct Bins {
  std::vector<double> edges;
  std::array<double, 2> span;
};

// Axes, and the terms over them. The terms' cells lie one after another, and a row with a code
// outside its axis's size gets the cell after them all.
struct Grid {
  std::vector<int64_t> sizes;
  std::vector<std::optional<Bins>> bins;        // Without bins, an axis's values are its codes.
  std::vector<std::array<int64_t, 3>> members;  // Each term's axes, padded with -1.
  std::vector<int32_t> starts;
  int64_t total = 0;
  bool has_bins = false;
  bool is_plain;  // Whether each term is one axis of codes, in order.

  Grid(std::vector<int64_t> axis_sizes, std::vector<std::optional<Bins>> axis_bins,
       std::vector<std::array<int64_t, 3>> terms)
      : sizes(std::move(axis_sizes)), bins(std::move(axis_bins)), members(std::move(terms)) {
    require(bins.size() == sizes.size(), "bins do not fit the axes");
    is_plain = members.size() == sizes.size();
    for (size_t j = 0; j < sizes.size(); ++j) {
      require(0 <= sizes[j] && sizes[j] < INT32_MAX, "too many cells");
      require(!bins[j] || int64_t(bins[j]->edges.size()) + 2 == sizes[j], "edges do not fit");
      has_bins = has_bins || bins[j];
      is_plain = is_plain && !bins[j] && members[j] == std::array<int64_t, 3>{int64_t(j), -1, -1};
    }
    for (const auto& axes : members) {
      starts.push_back(total);
      int64_t cells = 1;
      for (int64_t axis : axes) {
        require(axis >= -1 && axis < int64_t(sizes.size()), "a term names no axis");
        if (axis >= 0) cells *= sizes[axis];
        require(total + cells < INT32_MAX, "too many cells");
      }
      total += cells;
    }
  }
};

inline void find_bins(const Bins& bins, const double* x, int64_t height,
                      int32_t* __restrict codes) {
  const double* edges = bins.edges.data();
  const int32_t count = bins.edges.size();
  // All rows halve their range in step, so that no branch is guessed and their loads overlap.
  std::fill_n(codes, height, 0);
  const auto search = [&](int32_t* below, int64_t rows) {
    for (int32_t left = count; left > 0; left /= 2) {
      const int32_t half = (left + 1) / 2;
      for (int64_t i = 0; i < rows; ++i) below[i] += half * (edges[below[i] + half - 1] < x[i]);
    }
  };
  int32_t single = 0;  // It stays in a register.
  height == 1 ? search(&single, 1), void(codes[0] = single) : search(codes, height);
  const auto [low, high] = bins.span;
  for (int64_t i = 0; i < height; ++i) {
    const bool is_absent = std::bit_cast<uint64_t>(x[i]) == std::bit_cast<uint64_t>(kAbsent);
    const int32_t code = x[i] != x[i] ? count + 1 : codes[i];
    codes[i] = (is_absent | (x[i] < low) | (x[i] > high)) ? -1 : code;
  }
}

// Finds cells a tile of rows at a time.
class Cells {
 public:
  const int64_t terms, total;
  int met = 0;  // Without bins: why codes were outside their axes, in the rows scanned so far.

  Cells(const Grid& grid, const Matrix& values)
      : terms(grid.members.size()),
        total(grid.total),
        grid_(grid),
        codes_(values),
        sizes_(grid.sizes.data()),
        step_(std::min(kRows, values.rows)),
        in_rows_(grid.is_plain && values.is_row_major() && values.rows > 1),
        tile_(new int32_t[values.columns * step_]) {
    require(int64_t(grid.sizes.size()) == values.columns, "the values do not fit the axes");
  }

  int64_t rows() const { return codes_.rows; }
  int64_t start(int64_t term) const { return term < terms ? grid_.starts[term] : total; }

  static void load_of(Cells& cells, int64_t row, int64_t height) { cells.load_tile(row, height); }
  void load(int64_t row, int64_t height) { vectorised<load_of>(*this, row, height); }

  void load_tile(int64_t row, int64_t height) {
    alignas(64) double x[kRows];
    if (height > 1) std::fill(x + height, x + kRows, 0.0);
    for (int64_t j = 0; j < codes_.columns; ++j) {
      if (height == 1) {
        if (j % kRows == 0) read_rows(codes_, row, 1, j, std::min(kRows, codes_.columns - j), x, 0);
        if (grid_.bins[j])
          find_bins(*grid_.bins[j], x + j % kRows, 1, &tile_[j * step_]);
        else
          tile_[j * step_] = inside(x[j % kRows], sizes_[j]);
      } else if (grid_.bins[j]) {
        read_columns(codes_, row, height, j, 1, x, kRows);
        find_bins(*grid_.bins[j], x, height, &tile_[j * step_]);
      } else {
        codes_.by_column(row, height, j, 1, &tile_[j * step_], step_,
                         [size = sizes_[j]](int64_t, auto code) { return inside(code, size); });
      }
    }
  }

  void find(int64_t term, int64_t height, uint32_t* __restrict cell) const {
    const int32_t* code[3];
    uint32_t size[3];
    for (int64_t k = 0; k < 3; ++k) {
      static constexpr int32_t kZeros[kRows] = {};
      const int64_t axis = grid_.members[term][k];
      code[k] = axis < 0 ? kZeros : &tile_[axis * step_];
      size[k] = axis < 0 ? 1 : sizes_[axis];
    }
    const uint32_t first = grid_.starts[term], none = total;
    for (int64_t i = 0; i < height; ++i) {
      const uint32_t inner = (code[0][i] * size[1] + code[1][i]) * size[2] + code[2][i];
      cell[i] = (code[0][i] | code[1][i] | code[2][i]) < 0 ? none : first + inner;
    }
  }

  static void scan_of(Cells& cells, const Work& work) { cells.scan_tiles(work); }
  // Calls work(found, ahead) until it has seen every row and term, each row's terms in order.
  void scan(const Work& work) { vectorised<scan_of>(*this, work); }

  void scan_tiles(const Work& work) {
    if (in_rows_) return scan_rows(work);
    uint32_t cell[kTerms][kRows + 16];  // The padding keeps the terms off one cache set.
    for (int64_t row = 0; row < rows(); row += kRows) {
      const int64_t height = std::min(kRows, rows() - row);
      load(row, height);
      int32_t signs = 0;
      for (int64_t j = 0; !grid_.has_bins && j < codes_.columns; ++j)
        for (int64_t i = 0; i < height; ++i) signs |= tile_[j * step_ + i];
      if (signs < 0) inspect(row, height, 0, codes_.columns);
      Lookahead ahead = codes_.after(row, height, 0, codes_.columns);
      for (int64_t first = 0; first < terms; first += kTerms) {
        const int64_t count = std::min(kTerms, terms - first);
        // A constant height spares a single row the set-up of a vector loop.
        for (int64_t t = 0; t < count; ++t)
          height == 1 ? find(first + t, 1, cell[t]) : find(first + t, height, cell[t]);
        work(Found{cell[0], row, height, first, count, 1, kRows + 16}, ahead);
      }
    }
  }

 private:
  // Where each term is its own column and rows lie together, codes need no transposing.
  void scan_rows(const Work& work) {
    const int64_t widest = std::min(terms, kTile / 8), tallest = kTile / widest;
    // Short rows are read several as one, since a vector loop is slow on what is left at its end.
    const int64_t joined =
        codes_.is_one_run() && rows() > tallest && terms == widest ? tallest / 32 * 8 + 8 : 1;
    std::vector<int32_t> sizes(joined * terms), starts(joined * terms);
    for (int64_t k = 0; k < joined; ++k) {
      std::copy_n(sizes_, terms, &sizes[k * terms]);
      std::copy_n(grid_.starts.data(), terms, &starts[k * terms]);
    }
    const uint32_t none = total;
    const auto to_cell = [none, sizes = sizes.data(), starts = starts.data()](int64_t j,
                                                                              auto code) {
      const int32_t index = inside(code, sizes[j]), start = starts[j];
      return index < 0 ? none : start + index;
    };
    alignas(64) uint32_t cell[kTile];
    for (int64_t row = 0; row < rows(); row += tallest) {
      const int64_t height = std::min(tallest, rows() - row);
      for (int64_t first = 0; first < terms; first += widest) {
        const int64_t count = std::min(widest, terms - first);
        for (int64_t i = 0; i < height; i += joined)
          codes_.by_row(row + i, 1, first, std::min(joined, height - i) * count, cell + i * count,
                        0, to_cell);
        uint32_t highest = 0;
        for (int64_t k = 0; k < height * count; ++k) highest = std::max(highest, cell[k]);
        if (highest == none) inspect(row, height, first, count);
        Lookahead ahead = codes_.after(row, height, first, widest);
        work(Found{cell, row, height, first, count, count, 1}, ahead);
      }
    }
  }

  void inspect(int64_t row, int64_t height, int64_t column, int64_t width) {
    double x[kTile];
    for (int64_t j = column; j < column + width; ++j) {
      read_columns(codes_, row, height, j, 1, x, height);
      const double size = sizes_[j];
      int64_t found = 0;
      for (int64_t i = 0; i < height; ++i)
        found |= (x[i] <= -1 ? kNegative : 0) | (x[i] >= size ? kBeyond : 0);
      met |= found | (flaws(x, height) & kInfinite);
    }
  }

  const Grid& grid_;
  const Matrix& codes_;
  const int64_t* sizes_;
  int64_t step_;
  bool in_rows_;
  std::unique_ptr<int32_t[]> tile_;
};

}  // namespace grids

END_LOOPS
