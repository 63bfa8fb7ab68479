// Loops over numeric cells. NaN is a missing cell, and so is infinity except in binning.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <cmath>
#include <optional>

#include "checks.hpp"
#include "matrix.hpp"

namespace {

constexpr int64_t kRows = 64, kColumns = 64, kLanes = 8;
constexpr int kNegative = 1, kInfinite = 2;

inline bool finite(double x) { return std::abs(x) < INFINITY; }
inline int64_t whole_lanes(int64_t count) { return (count + kLanes - 1) / kLanes * kLanes; }
inline double marked(double x, bool binary, double threshold) {
  return binary && finite(x) ? double(x > threshold) : x;
}

// Which of kNegative and kInfinite occur among `count` values.
inline int flaws(const double* values, int64_t count) {
  int64_t found = 0;
  for (int64_t i = 0; i < count; ++i)
    found |= (values[i] < 0 ? kNegative : 0) | (std::abs(values[i]) == INFINITY ? kInfinite : 0);
  return found;
}

// Calls update(state, step, x, weight) per cell, where state[part * step] belongs to the cell's
// class and column, then copies the states to out[part, class, column].
template <int Parts, class Update>
inline int accumulate(const Matrix& cells, const int32_t* labels, const double* weights,
                      const Out<double, 3>& out, Update update) {
  const int64_t classes = out.shape(1);
  alignas(64) double tile[kRows * kColumns];
  const int64_t blocks = (cells.columns + kColumns - 1) / kColumns;
  std::vector<double> states(blocks * classes * Parts * kColumns);
  int found = 0;
  for (int64_t row = 0; row < cells.rows; row += kRows) {
    const int64_t height = std::min(kRows, cells.rows - row);
    for (int64_t column = 0; column < cells.columns; column += kColumns) {
      const int64_t width = std::min(kColumns, cells.columns - column), step = whole_lanes(width);
      for (int64_t i = 1; i <= height; ++i) std::fill_n(tile + i * step - kLanes, kLanes, 0.0);
      cells.by_row(row, height, column, width, tile, step);
      found |= flaws(tile, height * step);
      for (int64_t i = 0; i < height; ++i) {
        double* __restrict state = &states[(column * classes + labels[row + i] * kColumns) * Parts];
        const double weight = weights[row + i];
        for (int64_t j = 0; j < step; ++j) update(state + j, tile[i * step + j], weight);
      }
    }
  }
  for (int64_t part = 0; part < Parts; ++part)
    for (int64_t c = 0; c < classes; ++c)
      for (int64_t j = 0; j < cells.columns; ++j)
        out(part, c, j) =
            states[((j / kColumns * classes + c) * Parts + part) * kColumns + j % kColumns];
  return found;
}

// Sums are taken around each class's first value, so a constant column has exactly no variance.
VECTORISED int moments(const Matrix& cells, const int32_t* labels, const double* weights,
                       const Out<double, 3>& out) {
  return accumulate<4>(cells, labels, weights, out, [](double* state, double x, double weight) {
    const double origin = state[0] == 0 && finite(x) ? x : state[kColumns];
    const double distance = finite(x) ? x - origin : 0;
    state[0] += finite(x) ? weight : 0;
    state[kColumns] = origin;
    state[2 * kColumns] += weight * distance;
    state[3 * kColumns] += weight * distance * distance;
  });
}

VECTORISED int sums(const Matrix& cells, const int32_t* labels, const double* weights, bool binary,
                    double threshold, const Out<double, 3>& out) {
  return accumulate<2>(cells, labels, weights, out, [=](double* state, double x, double weight) {
    state[0] += finite(x) ? weight : 0;
    state[kColumns] += finite(x) ? weight * marked(x, binary, threshold) : 0;
  });
}

// Adds evidence(x, parameters of the class and column) over each row's present cells.
template <class Convert, class Evidence>
inline int add(const Matrix& cells, const Out<double, 2>& scores, Convert convert,
               Evidence evidence) {
  constexpr int64_t kBlock = 32;
  const int64_t classes = scores.shape(1);
  alignas(64) double tile[kColumns * kRows];
  int found = 0;
  for (int64_t row = 0; row < cells.rows; row += kRows) {
    const int64_t height = std::min(kRows, cells.rows - row);
    for (int64_t column = 0; column < cells.columns; column += kColumns) {
      const int64_t width = std::min(kColumns, cells.columns - column);
      if (height < kRows) std::fill_n(tile, width * kRows, 0.0);
      cells.by_column(row, height, column, width, tile, kRows,
                      [](int64_t, auto x) { return double(x); });
      found |= flaws(tile, width * kRows);
      for (int64_t i = 0; i < width * kRows; ++i) tile[i] = convert(tile[i]);
      for (int64_t first = 0; first < height; first += kBlock) {
        for (int64_t c = 0; c < classes; ++c) {
          double total[kBlock] = {};
          for (int64_t j = 0; j < width; ++j) {
            const auto of = evidence(c * cells.columns + column + j);
            const double* x = tile + j * kRows + first;
#pragma GCC unroll 4
            for (int64_t i = 0; i < kBlock; ++i) total[i] += finite(x[i]) ? of(x[i]) : 0;
          }
          double* score = scores.data() + (row + first) * classes + c;
          for (int64_t i = 0; i < std::min(kBlock, height - first); ++i)
            score[i * classes] += total[i];
        }
      }
    }
  }
  return found;
}

VECTORISED int parabolas(const Matrix& cells, const double* peak, const double* centre,
                         const double* scale, const Out<double, 2>& scores) {
  return add(cells, scores, std::identity(), [=](int64_t k) {
    return [p = peak[k], c = centre[k], s = scale[k]](double x) {
      const double z = (x - c) * s;
      return p - z * z;
    };
  });
}

VECTORISED int lines(const Matrix& cells, const double* intercept, const double* slope, bool binary,
                     double threshold, const Out<double, 2>& scores) {
  return add(
      cells, scores, [=](double x) { return marked(x, binary, threshold); },
      [=](int64_t k) { return [a = intercept[k], b = slope[k]](double x) { return a + b * x; }; });
}

VECTORISED void bins(const Matrix& cells, const double* edges, const int64_t* starts,
                     int32_t* codes) {
  alignas(64) double x[kRows] = {};
  for (int64_t j = 0; j < cells.columns; ++j) {
    for (int64_t row = 0; row < cells.rows; row += kRows) {
      const int64_t height = std::min(kRows, cells.rows - row);
      cells.by_column(row, height, j, 1, x, kRows, [](int64_t, auto v) { return double(v); });
      int64_t below[kRows] = {};
      for (int64_t e = starts[j]; e < starts[j + 1]; ++e)
        for (int64_t i = 0; i < kRows; ++i) below[i] += edges[e] < x[i];
      for (int64_t i = 0; i < height; ++i)
        codes[j * cells.rows + row + i] = x[i] == x[i] ? below[i] : starts[j + 1] - starts[j] + 1;
    }
  }
}

void require_sums(const Matrix& cells, const In<int32_t>& labels, const In<double>& weights,
                  const Out<double, 3>& out, size_t parts) {
  require(out.shape(0) == parts && int64_t(out.shape(2)) == cells.columns, "sums do not fit");
  require_labels(labels, weights, cells.rows, out.shape(1));
}

template <class... Tables>
void require_scores(const Matrix& cells, const Out<double, 2>& scores, const Tables&... tables) {
  require(int64_t(scores.shape(0)) == cells.rows, "scores do not fit the rows");
  require(
      ((tables.shape(0) == scores.shape(1) && int64_t(tables.shape(1)) == cells.columns) && ...),
      "parameters do not fit the classes and columns");
}

}  // namespace

void bind_numbers(nb::module_& module) {
  using Table = In<double, 2>;
  using Threshold = std::optional<double>;
  module.attr("NEGATIVE") = kNegative;
  module.attr("INFINITE") = kInfinite;
  nb::class_<Matrix>(module, "Matrix")
      .def(nb::init<const Matrix::Whole&>())
      .def(nb::init<const std::vector<Matrix::Column>&>());
  module.def(
      "count_moments",
      [](const Matrix& cells, const In<int32_t>& labels, const In<double>& weights,
         const Out<double, 3>& out) {
        require_sums(cells, labels, weights, out, 4);
        return moments(cells, labels.data(), weights.data(), out);
      },
      WithoutGil());
  module.def(
      "count_sums",
      [](const Matrix& cells, const In<int32_t>& labels, const In<double>& weights,
         const Out<double, 3>& out, Threshold threshold) {
        require_sums(cells, labels, weights, out, 2);
        return sums(cells, labels.data(), weights.data(), bool(threshold), threshold.value_or(0),
                    out);
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), WithoutGil());
  module.def(
      "add_parabolas",
      [](const Matrix& cells, const Table& peak, const Table& centre, const Table& scale,
         const Out<double, 2>& scores) {
        require_scores(cells, scores, peak, centre, scale);
        return parabolas(cells, peak.data(), centre.data(), scale.data(), scores);
      },
      WithoutGil());
  module.def(
      "add_lines",
      [](const Matrix& cells, const Table& intercept, const Table& slope,
         const Out<double, 2>& scores, Threshold threshold) {
        require_scores(cells, scores, intercept, slope);
        return lines(cells, intercept.data(), slope.data(), bool(threshold), threshold.value_or(0),
                     scores);
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), WithoutGil());
  module.def(
      "find_bins",
      [](const Matrix& cells, const In<double>& edges, const In<int64_t>& starts,
         const Out<int32_t, 2>& codes) {
        require(require_runs(starts, edges.size()) == cells.columns &&
                    int64_t(codes.size()) == cells.columns * cells.rows,
                "edges or codes do not fit the columns");
        bins(cells, edges.data(), starts.data(), codes.data());
      },
      WithoutGil());
}
