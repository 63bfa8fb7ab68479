// Loops over numeric cells. NaN is a missing cell, and so is infinity.
#pragma once

#include <optional>

#include "checks.hpp"
#include "lanes.hpp"
#include "matrix.hpp"
#include "values.hpp"

BEGIN_LOOPS

namespace numbers {

constexpr int64_t kLanes = 8, kTile = 2048;
constexpr int kReported = kNegative | kInfinite;

using Threshold = std::optional<double>;

inline int64_t whole_lanes(int64_t count) { return (count + kLanes - 1) / kLanes * kLanes; }

inline void mark(double* tile, int64_t count, double threshold) {
  for (int64_t i = 0; i < count; ++i)
    tile[i] = is_finite(tile[i]) ? double(tile[i] > threshold) : tile[i];
}

// Zeros that start on a cache line.
class Aligned {
 public:
  explicit Aligned(int64_t count) : held_(count + kLanes) {}
  double* data() { return held_.data() + (-reinterpret_cast<uintptr_t>(held_.data()) & 63) / 8; }

 private:
  std::vector<double> held_;
};

// How many columns are counted at once. Tiles are long in the direction in which the cells lie.
inline int64_t band_of(const Matrix& cells) {
  return std::clamp<int64_t>(whole_lanes(cells.columns), kLanes, cells.is_row_major() ? 256 : 32);
}

// Calls update(state, x, weight) per cell, where state[part * kLanes] belongs to the cell's class
// and column, then copies the states to out[part, class, column].
template <int Parts, class Update>
inline int accumulate(const Matrix& cells, const int32_t* labels, const double* weights,
                      Threshold threshold, double* states, const Out<double, 3>& out,
                      Update update) {
  const int64_t classes = out.shape(1), band = band_of(cells);
  const int64_t tallest = (cells.is_row_major() ? kTile / 2 : kTile) / band;
  alignas(64) double tile[kTile];
  int found = 0;
  for (int64_t column = 0; column < cells.columns; column += band) {
    const int64_t width = std::min(band, cells.columns - column), step = whole_lanes(width);
    std::fill_n(states, classes * step * Parts, 0.0);
    std::fill_n(tile, std::min(tallest, cells.rows) * step, 0.0);
    for (int64_t row = 0; row < cells.rows; row += tallest) {
      const int64_t height = std::min(tallest, cells.rows - row);
      read_rows(cells, row, height, column, width, tile, step);
      Lookahead ahead = cells.at(row + 2 * tallest, tallest, column, width);
      found |= flaws(tile, height * step);
      if (threshold) mark(tile, height * step, *threshold);
      for (int64_t i = 0; i < height; ++i) {
        double* __restrict state = states + labels[row + i] * step * Parts;
        const double weight = weights[row + i], *x = tile + i * step;
        for (int64_t j = 0; j < step; j += kLanes) {
          ahead.next();
          ACROSS_LANES
          for (int64_t k = 0; k < kLanes; ++k) update(state + j * Parts + k, x[j + k], weight);
        }
      }
    }
    for (int64_t c = 0; c < classes; ++c) {
      for (int64_t part = 0; part < Parts; ++part) {
        const double* from = states + c * step * Parts + part * kLanes;
        double* __restrict to = out.data() + (part * classes + c) * cells.columns + column;
        for (int64_t j = 0; j < width; ++j)
          to[j] = from[(j & -kLanes) * Parts + (j & (kLanes - 1))];
      }
    }
  }
  return found & kReported;
}

inline int moments(const Matrix& cells, const int32_t* labels, const double* weights,
                   double* states, const Out<double, 3>& out) {
  return accumulate<4>(
      cells, labels, weights, {}, states, out,
      [](double* state, double x, double weight) { add_moment(state, kLanes, x, weight); });
}

inline int sums(const Matrix& cells, const int32_t* labels, const double* weights,
                Threshold threshold, double* states, const Out<double, 3>& out) {
  return accumulate<2>(cells, labels, weights, threshold, states, out,
                       [](double* state, double x, double weight) {
                         state[0] += is_finite(x) ? weight : 0;
                         state[kLanes] += is_finite(x) ? weight * x : 0;
                       });
}

// One parameter by class and column, in any layout.
struct Table {
  const double* data = nullptr;
  int64_t down = 0, along = 0;

  Table() = default;
  Table(const Strided& from) : data(from.data()), down(from.stride(0)), along(from.stride(1)) {}
  double operator()(int64_t c, int64_t j) const { return data[c * down + j * along]; }
  ALWAYS_INLINE void prefetch(int64_t c, int64_t j) const {
    ::prefetch(data + c * down + j * along);
  }
};

struct Line {
  static constexpr bool kMindsGaps = false;  // At 0 it adds nothing anyway.
  Table slope;

  // A large table does not stay in the cache, and a line takes too little work to hide that.
  ALWAYS_INLINE void prefetch(int64_t c, int64_t j) const { slope.prefetch(c, j); }

  template <bool Gaps, class Vector>
  void add(int64_t c, int64_t j, const Vector& x, const Vector&, Vector& total) const {
    total += x * slope(c, j);
  }
};

struct Parabola {
  static constexpr bool kMindsGaps = true;
  Table centre, scale;

  void prefetch(int64_t, int64_t) const {}

  template <bool Gaps, class Vector>
  void add(int64_t c, int64_t j, const Vector& x, const Vector& present, Vector& total) const {
    Vector z = x - centre(c, j);
    if (Gaps) z *= present;
    z *= scale(c, j);
    total -= z * z;
  }
};

constexpr int64_t kBlock = 32, kColumns = kTile / kBlock;

// Up to kBlock rows of some columns, a column after another. A missing cell is 0 in both tables.
struct Tile {
  const double *cells, *present;
  int64_t column, width, step, height;
};

// Adds a tile's evidence for some rows and classes to `totals`, which has a row for each class.
template <class Vector, int Vectors, int Classes, bool Gaps, class Curve>
inline void add_block(const Curve& curve, const Tile& tile, int64_t row, int64_t first,
                      double* totals, Lookahead& ahead) {
  constexpr int64_t kWide = kLanesOf<Vector>;
  Vector total[Classes][Vectors] = {};
  for (int64_t j = 0; j < tile.width; ++j) {
    if (j % 4 == 0) ahead.next();
    UNROLL_FULLY
    for (int v = 0; v < Vectors; ++v) {
      Vector x, present = {};
      load(x, tile.cells + j * tile.step + row + v * kWide);
      if (Gaps) load(present, tile.present + j * tile.step + row + v * kWide);
      UNROLL_FULLY
      for (int c = 0; c < Classes; ++c)
        curve.template add<Gaps>(first + c, tile.column + j, x, present, total[c][v]);
    }
  }
  UNROLL_FULLY
  for (int k = 0; k < Classes * Vectors; ++k) {
    double* to = totals + (first + k / Vectors) * tile.step + row + k % Vectors * kWide;
    Vector before;
    load(before, to);
    store(before + total[k / Vectors][k % Vectors], to);
  }
}

// A few rows cannot fill a vector, but classes can where they lie side by side in the table.
inline void add_across_classes(const Table& slope, const Tile& tile, int64_t classes,
                               double* totals) {
  for_runs_of_classes(classes, [&]<class Sum>(int64_t first, int64_t count) {
    for (int64_t i = 0; i < tile.step; ++i) {
      double total[kLongestRun] = {};
      Sum sum(total, count);
      for (int64_t j = 0; j < tile.width; ++j)
        sum.add(slope.data + (tile.column + j) * slope.along + first,
                tile.cells[j * tile.step + i]);
      sum.save(total);
      for (int64_t c = 0; c < count; ++c) totals[(first + c) * tile.step + i] += total[c];
    }
  });
}

// Up to here a tile's parameters take 16 KB and fit the nearest cache, so none is prefetched.
constexpr int64_t kFewClasses = 32;

template <bool Gaps, class Curve>
inline void add_tile(const Curve curve, const Tile tile, int64_t classes, double* totals,
                     Lookahead& ahead) {
  if constexpr (std::is_same_v<Curve, Line>) {
    if (tile.step < kBlock && curve.slope.down == 1)
      return add_across_classes(curve.slope, tile, classes, totals);
  }
  int64_t done = 0;
  const auto blocks = [&]<class Vector, int Vectors, int Classes>() {
    for (; done + Classes <= classes; done += Classes) {
      for (int64_t j = 0; classes > kFewClasses && j < tile.width; ++j)
        curve.prefetch(done + 8 + j % 4, tile.column + j);
      for (int64_t row = 0; row < tile.height; row += kLanesOf<Vector> * Vectors)
        add_block<Vector, Vectors, Classes, Gaps>(curve, tile, row, done, totals, ahead);
    }
  };
  // A vector wider than the processor's is kept in memory, which is far slower than a narrow one.
  if (tile.step < kBlock) {
    blocks.template operator()<double, 1, 4>(), blocks.template operator()<double, 1, 1>();
  } else if (kWidestLanes == 8) {
    blocks.template operator()<Eight, 4, 4>(), blocks.template operator()<Eight, 4, 1>();
  } else {
    if constexpr (std::is_same_v<Curve, Line>) blocks.template operator()<Four, 2, 5>();
    blocks.template operator()<Four, 4, 2>(), blocks.template operator()<Four, 4, 1>();
  }
}

// Doubles of working space that `add` needs.
inline int64_t space_for(const Matrix& cells, int64_t classes) {
  return classes * (kBlock + (cells.columns + kColumns - 1) / kColumns);
}

// Adds constant + curve(x) over each row's present cells. Every path adds the same terms in the
// same order, so that a row's score does not depend on its neighbours.
template <class Curve>
inline int add(const Matrix& cells, const Table& constant, const Curve& curve, Threshold threshold,
               double* space, const Out<double, 2>& scores) {
  const int64_t classes = scores.shape(1);
  double* __restrict totals = space, * __restrict constants = space + classes * kBlock;
  for (int64_t j = 0; constant.data && j < cells.columns; ++j)
    for (int64_t c = 0; c < classes; ++c) constants[j / kColumns * classes + c] += constant(c, j);
  // With few classes the sums are too quick to cover the next tile's arrival.
  const int64_t ahead_while_loading = classes < 8 ? 28 : 12;
  alignas(64) double x[kTile], present[kTile];
  int found = 0;
  for (int64_t row = 0; row < cells.rows; row += kBlock) {
    const int64_t height = std::min(kBlock, cells.rows - row);
    const int64_t step = height > 4 ? kBlock : height;
    std::fill_n(totals, classes * step, 0.0);
    if (height < step) std::fill_n(x, std::min(kColumns, cells.columns) * step, 0.0);
    for (int64_t column = 0; column < cells.columns; column += kColumns) {
      const int64_t width = std::min(kColumns, cells.columns - column), count = width * step;
      Lookahead ahead = cells.after(row, height, column, kColumns);
      if (height == 1) read_rows(cells, row, 1, column, width, x, 0);
      for (int64_t j = 0; height > 1 && j < width; j += kLanes) {
        for (int64_t k = 0; k < ahead_while_loading; ++k) ahead.next();
        read_columns(cells, row, height, column + j, std::min(kLanes, width - j), x + j * step,
                     step);
      }
      const int met = flaws(x, count);
      found |= met;
      if (threshold) mark(x, count, *threshold);
      if (met & (kMissing | kInfinite)) {
        for (int64_t i = 0; i < count; ++i) {
          present[i] = is_finite(x[i]) ? 1 : 0;
          x[i] = is_finite(x[i]) ? x[i] : 0;
        }
        vectorised<add_tile<Curve::kMindsGaps, Curve>>(
            curve, {x, present, column, width, step, height}, classes, totals, ahead);
        if (constant.data)
          vectorised<add_tile<false, Line>>(
              Line{constant}, {present, {}, column, width, step, height}, classes, totals, ahead);
        continue;
      }
      vectorised<add_tile<false, Curve>>(curve, {x, {}, column, width, step, height}, classes,
                                         totals, ahead);
      for (int64_t c = 0; constant.data && c < classes; ++c)
        for (int64_t i = 0; i < step; ++i)
          totals[c * step + i] += constants[column / kColumns * classes + c];
    }
    double* __restrict score = scores.data() + row * classes;
    for (int64_t first = 0; first < classes; first += kColumns)
      for (int64_t i = 0; i < height; ++i)
        for (int64_t c = first; c < std::min(classes, first + kColumns); ++c)
          score[i * classes + c] += totals[c * step + i];
  }
  return found & kReported;
}

inline int parabolas(const Matrix& cells, Table peak, Parabola curve, double* space,
                     const Out<double, 2>& scores) {
  return add(cells, peak, curve, {}, space, scores);
}

inline int lines(const Matrix& cells, Table intercept, Line curve, Threshold threshold,
                 double* space, const Out<double, 2>& scores) {
  return add(cells, intercept, curve, threshold, space, scores);
}

// Per column, weighted: the cells that are not NaN, those outside bounds[0] to bounds[1], the sum
// of finite magnitudes, and the sums of distances and their squares from bounds[2], within the
// bounds.
inline void profile(const Matrix& cells, const double* weights, const In<double, 2>& bounds,
                    const Out<double, 2>& out) {
  constexpr int64_t kRows = 512;
  alignas(64) double x[kRows], weight[kRows];
  for (int64_t j = 0; j < cells.columns; ++j) {
    const double low = bounds(0, j), high = bounds(1, j), centre = bounds(2, j);
    Four sums[5] = {};
    for (int64_t row = 0; row < cells.rows; row += kRows) {
      const int64_t height = std::min(kRows, cells.rows - row), end = whole_lanes(height);
      read_columns(cells, row, height, j, 1, x, kRows);
      std::copy_n(weights + row, height, weight);
      for (int64_t i = height; i < end; ++i) x[i] = weight[i] = 0;
      for (int64_t i = 0; i < end; i += 4) {
        Four cell, w;
        load(cell, x + i), load(w, weight + i);
        w = cell == cell ? w : 0;
        const Four inside = cell < low ? low : cell > high ? high : cell;
        const Four size = cell < 0 ? -cell : cell;
        const Four distance = inside - inside == 0 ? inside - centre : 0;  // If it is finite.
        sums[0] += w;
        sums[1] += inside != cell ? w : 0;
        sums[2] += w * (size < double(INFINITY) ? size : 0);
        sums[3] += w * distance;
        sums[4] += w * distance * distance;
      }
    }
    for (int64_t part = 0; part < 5; ++part)
      out(j, part) = sums[part][0] + sums[part][1] + sums[part][2] + sums[part][3];
  }
}

// out[0] and out[1] are each column's mean and variance over all classes. Distances are taken from
// the largest class's mean, so equal means leave no rounding.
inline void pool_moments(const In<double, 2>& present, const In<double, 2>& mean,
                         const In<double, 2>& squares, const Out<double, 2>& out) {
  const int64_t classes = present.shape(0), columns = present.shape(1);
  require(mean.extents == present.extents && squares.extents == present.extents && classes > 0 &&
              int64_t(out.size()) == 2 * columns,
          "moments do not fit");
  for (int64_t j = 0; j < columns; ++j) {
    int64_t largest = 0;
    for (int64_t c = 1; c < classes; ++c)
      largest = present(c, j) > present(largest, j) ? c : largest;
    double total = 0, moved = 0, spread = 0;
    for (int64_t c = 0; c < classes; ++c) {
      const double distance = mean(c, j) - mean(largest, j);
      total += present(c, j), moved += present(c, j) * distance;
      spread += squares(c, j) + present(c, j) * distance * distance;
    }
    const double shift = moved / (total = std::max(total, 1e-300));
    out(0, j) = mean(largest, j) + shift, out(1, j) = spread / total - shift * shift;
  }
}

// Adds the second moments to the first, without cancellation (Chan et al. 1979).
inline void merge_moments(const Out<double, 2>& present, const Out<double, 2>& mean,
                          const Out<double, 2>& squares, const In<double, 2>& more,
                          const In<double, 2>& their_mean, const In<double, 2>& their_squares) {
  for (auto extents :
       {mean.extents, squares.extents, more.extents, their_mean.extents, their_squares.extents})
    require(extents == present.extents, "moments do not fit");
  for (size_t k = 0, n = present.size(); k < n; ++k) {
    const double distance = their_mean(k) - mean(k);
    const double step = distance * (more(k) / std::max(present(k) + more(k), 1e-300));
    squares(k) += their_squares(k) + step * present(k) * distance;
    mean(k) += step, present(k) += more(k);
  }
}

// Checks the arguments of `accumulate`, and makes its states.
Aligned states_for(const Matrix& cells, const In<int32_t>& labels, const In<double>& weights,
                   const Out<double, 3>& out, size_t parts) {
  require(out.shape(0) == parts && int64_t(out.shape(2)) == cells.columns, "sums do not fit");
  require_labels(labels, weights, cells.rows, out.shape(1));
  return Aligned(parts * out.shape(1) * band_of(cells));
}

template <class... Tables>
void require_scores(const Matrix& cells, const Out<double, 2>& scores, const Tables&... tables) {
  require(int64_t(scores.shape(0)) == cells.rows, "scores do not fit the rows");
  require(
      ((tables.shape(0) == scores.shape(1) && int64_t(tables.shape(1)) == cells.columns) && ...),
      "parameters do not fit the classes and columns");
}

}  // namespace numbers

END_LOOPS
