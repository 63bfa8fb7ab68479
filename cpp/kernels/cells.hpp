// Loops over coded cells. A term is up to three axes whose codes pick one cell of a table.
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

// Numbers as bins. A bin holds its upper edge, the last code is NaN's, and a number outside the
// span has code -1.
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
  for (int64_t i = 0; i < height; ++i)
    codes[i] = x[i] != x[i] ? count + 1 : ((x[i] < low) | (x[i] > high)) ? -1 : codes[i];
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
    for (int64_t j : codes_.absent) std::fill_n(&tile_[j * step_], height, -1);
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

// Calls work(cell) for one row's terms, asking for the next tile as it goes.
template <class Work>
inline void for_terms(const Found& found, int64_t i, Lookahead& ahead, Work work) {
  const uint32_t* cell = found.cell + i * found.down;
  int64_t t = 0;
  for (; t + 7 <= found.terms; t += 7) {
    ahead.next();
    UNROLL_FULLY
    for (int64_t k = 0; k < 7; ++k) work(cell[(t + k) * found.along]);
  }
  for (; t < found.terms; ++t) work(cell[t * found.along]);
}

template <class Count>
void count(const Found found, Lookahead& next, const int32_t* labels, const double* weights,
           Count* counts, int64_t width) {
  Lookahead ahead = next;  // A copy can stay in registers.
  for (int64_t i = 0; i < found.height; ++i) {
    Count* of_class = counts + labels[found.row + i] * width;
    const Count weight = weights[found.row + i];
    for_terms(found, i, ahead, [&](uint32_t cell) { of_class[cell] += weight; });
  }
  next = ahead;
}

// Rows of weight 1 are counted in 16 bits, which keeps four times the table in the nearest cache.
void count_ones(Cells& cells, const int32_t* labels, const double* weights,
                const Out<double, 2>& counts) {
  const int64_t classes = counts.shape(0), width = cells.total + 1;
  std::vector<uint16_t> small(classes * width);
  const auto carry = [&] {
    for (int64_t c = 0; c < classes; ++c) {
      int64_t placed = 0;
      for (int64_t k = c * width; k < c * width + cells.total; ++k)
        counts.data()[k] += small[k], placed += std::exchange(small[k], 0);
      // All terms share the last cell, so there 16 bits can wrap.
      counts(c, cells.total) -= placed;
    }
  };
  int64_t carried = 0;
  cells.scan([&](const Found& found, Lookahead& ahead) {
    if (found.row + found.height - carried > UINT16_MAX) carry(), carried = found.row;
    count(found, ahead, labels, weights, small.data(), width);
  });
  carry();
  for (int64_t i = 0; i < cells.rows(); ++i) counts(labels[i], cells.total) += cells.terms;
}

inline void add(const Found found, Lookahead& next, const double* table, int64_t width,
                double* scores, int64_t classes) {
  Lookahead ahead = next;
  for_runs_of_classes(classes, [&]<class Sum>(int64_t first, int64_t count) {
    for (int64_t i = 0; i < found.height; ++i) {
      double* score = scores + (found.row + i) * classes + first;
      Sum sum(score, count);
      for_terms(found, i, ahead, [&](uint32_t cell) { sum.add(table + cell * width + first, 1); });
      sum.save(score);
    }
  });
  next = ahead;
}

// Each row of `residuals` ends with the sum of its squares. Per term, out[0] is how far residuals
// of different rows agree within its cells, and out[1] the variance of that under chance.
inline void agreement(Cells& cells, const float* residuals, int64_t width, float damping,
                      float* sums, double* out) {
  using Vector = UnalignedFloats;
  uint32_t cell[kRows];
  for (int64_t row = 0; row < cells.rows(); row += kRows) {
    const int64_t height = std::min(kRows, cells.rows() - row);
    cells.load(row, height);
    for (int64_t t = 0; t < cells.terms; ++t) {
      cells.find(t, height, cell);
      for (int64_t k = 0; k < width; k += 4)
        for (int64_t i = 0; i < height; ++i)
          *reinterpret_cast<Vector*>(sums + cell[i] * width + k) +=
              *reinterpret_cast<const Vector*>(residuals + (row + i) * width + k);
    }
  }
  for (int64_t t = 0; t < cells.terms; ++t) {
    double excess = 0, variance = 0;
    for (int64_t k = cells.start(t); k < cells.start(t + 1); ++k) {
      const float *sum = sums + k * width, alone = sum[width - 1];
      if (alone == 0) continue;
      float together = 0;
      for (int64_t c = 0; c < width - 1; ++c) together += sum[c] * sum[c];
      excess += (together - alone) / (alone + damping);
      variance += 2 * alone * alone / ((alone + damping) * (alone + damping));
    }
    out[t] = excess;
    out[cells.terms + t] = variance;
  }
}

// out[c, i] is counts[c, codes[i]] without the rows of i's unit. A row in cell a has added
// weight * spread[a, b] to cell b; with no spread, it has added to its own cell alone.
void held_out(const In<double, 2>& counts, const In<int32_t>& codes, const In<int32_t>& labels,
              const In<double>& weights, const In<int64_t>& units,
              const std::optional<In<double, 2>>& spread, const Out<float, 2>& out) {
  const int64_t classes = counts.shape(0), cells = counts.shape(1), rows = codes.size();
  require_indices(codes, cells);
  require_labels(labels, weights, rows, classes);
  require(int64_t(out.size()) == classes * rows, "the result does not fit");
  require(!spread || int64_t(spread->size()) == cells * cells, "the spread does not fit");
  const int32_t *code = codes.data(), *label = labels.data();
  for (int64_t c = 0; c < classes; ++c) {
    const double* from = counts.data() + c * cells;
    float* to = out.data() + c * rows;
    for (int64_t i = 0; i < rows; ++i) to[i] = from[code[i]];
  }
  const auto leave = [&](int64_t c, int64_t i, double own) {
    const double left = counts.data()[c * cells + code[i]] - own;
    out.data()[c * rows + i] = std::abs(left) > 1e-10 * std::abs(own) ? left : 0;
  };
  std::vector<double> own;
  for (int64_t u = 0, n = require_runs(units, rows); u < n; ++u) {
    const int64_t first = units(u), end = units(u + 1);
    if (end - first == 1) {
      const double share = spread ? spread->data()[code[first] * (cells + 1)] : 1;
      leave(label[first], first, weights(first) * share);
      continue;
    }
    own.resize(classes * cells);
    for (int64_t i = first; i < end; ++i) {
      double* of_class = &own[label[i] * cells];
      if (!spread) of_class[code[i]] += weights(i);
      for (int64_t b = 0; spread && b < cells; ++b)
        of_class[b] += weights(i) * spread->data()[code[i] * cells + b];
    }
    for (int64_t c = 0; c < classes; ++c)
      for (int64_t i = first; i < end; ++i) leave(c, i, own[c * cells + code[i]]);
    for (int64_t i = first; i < end; ++i)
      std::fill_n(&own[label[i] * cells + (spread ? 0 : code[i])], spread ? cells : 1, 0.0);
  }
}

// Adds each row's weight to its cells, and returns the flags.
inline int count_cells(const Grid& grid, const Matrix& values, const In<int32_t>& labels,
                       const In<double>& weights, const Out<double, 2>& counts) {
  Cells cells(grid, values);
  require(int64_t(counts.shape(1)) == cells.total + 1, "counts do not fit the cells");
  require_labels(labels, weights, values.rows, counts.shape(0));
  const double *first = weights.data(), *end = first + values.rows;
  if (values.rows * cells.terms > 8 * int64_t(counts.size()) &&
      std::count(first, end, 1.0) == values.rows) {
    count_ones(cells, labels.data(), first, counts);
  } else {
    cells.scan([&](const Found& found, Lookahead& ahead) {
      count(found, ahead, labels.data(), weights.data(), counts.data(), counts.shape(1));
    });
  }
  return cells.met;
}

// Adds the table's rows for each row's cells to its scores, and returns the flags.
inline int add_cells(const Grid& grid, const Matrix& values, const In<double, 2>& table,
                     const Out<double, 2>& scores) {
  Cells cells(grid, values);
  require(int64_t(table.shape(0)) == cells.total + 1 && table.shape(1) >= scores.shape(1) &&
              int64_t(scores.shape(0)) == values.rows,
          "the table does not fit the cells and classes");
  cells.scan([&](const Found& found, Lookahead& ahead) {
    vectorised<add>(found, ahead, table.data(), table.shape(1), scores.data(), scores.shape(1));
  });
  return cells.met;
}

// out[t, i] is the cell of row i in term t.
inline void find_cells(const Grid& grid, const Matrix& values, const Out<int32_t, 2>& out) {
  Cells cells(grid, values);
  require(int64_t(out.size()) == cells.terms * values.rows, "the result does not fit");
  cells.scan([&](const Found& found, Lookahead&) {
    for (int64_t t = 0; t < found.terms; ++t)
      for (int64_t i = 0; i < found.height; ++i)
        out.data()[(found.first + t) * values.rows + found.row + i] =
            found.cell[i * found.down + t * found.along];
  });
}

inline void agreement_in_cells(const Grid& grid, const Matrix& values,
                               const In<float, 2>& residuals, float damping,
                               const Out<double, 2>& out) {
  Cells cells(grid, values);
  const int64_t width = residuals.shape(1);
  require(int64_t(residuals.shape(0)) == values.rows && width > 0 && width % 4 == 0 &&
              int64_t(out.size()) == 2 * cells.terms,
          "residuals do not fit the rows");
  std::vector<float> sums((cells.total + 1) * width);
  vectorised<agreement>(cells, residuals.data(), width, damping, sums.data(), out.data());
}

}  // namespace grids

END_LOOPS
