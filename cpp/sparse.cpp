// Loops over the stored cells of a CSR matrix, read in place and checked as they are read.
#include <cstdlib>
#include <memory>
#include <numeric>

#include "checks.hpp"
#include "lanes.hpp"
#include "matrix.hpp"
#include "values.hpp"

namespace {

constexpr int64_t kPiece = 1024, kAhead = 16;
constexpr int kMalformed = 1 << 16;

// What a loop takes from a stored cell. Only kGap takes anything from one that is not finite.
enum class Reading { kValue, kAbove, kSquare, kGap };

struct Sparse {
  Matrix starts, indices, values;  // One column each.
  int64_t rows, columns;

  Sparse(const Matrix::Column& starts, const Matrix::Column& indices, const Matrix::Column& values,
         int64_t columns)
      : starts(std::vector{starts}),
        indices(std::vector{indices}),
        values(std::vector{values}),
        rows(this->starts.rows - 1),
        columns(columns) {
    const auto is_index = [](const Matrix::Column& array) {
      return array.dtype() == nb::dtype<int32_t>() || array.dtype() == nb::dtype<int64_t>();
    };
    require(is_index(starts) && is_index(indices) && rows >= 0 && columns > 0 &&
                indices.size() == values.size(),
            "the sparse matrix is malformed: its indptr, indices and data do not fit each other");
  }
};

inline constexpr auto as_index = [](int64_t, auto cell) {
  if constexpr (std::is_integral_v<decltype(cell)>) return int64_t(cell);
  return int64_t(-1);
};

// Holds up to kPiece consecutive stored cells, checked and converted.
class Reader {
 public:
  int met = 0;
  int64_t index[kPiece + kAhead] = {};
  double value[kPiece];
  std::vector<int64_t> starts;

  Reader(const Sparse& sparse, Reading reading, double threshold)
      : starts(sparse.rows + 1), sparse_(sparse), reading_(reading), threshold_(threshold) {
    sparse.starts.by_column(0, starts.size(), 0, 1, starts.data(), 0, as_index);
    require(starts[0] >= 0 && starts.back() <= sparse.indices.rows &&
                std::is_sorted(starts.begin(), starts.end()),
            "the sparse matrix is malformed: its indptr does not fit its cells");
  }

  // False if an index is out of range. Values stay as they are stored until `convert`.
  bool load(int64_t first, int64_t count) {
    sparse_.indices.by_column(first, count, 0, 1, index, 0, as_index);
    sparse_.values.by_column(first, count, 0, 1, value, 0, as_double);
    const uint64_t columns = sparse_.columns;
    int64_t outside = 0;
    for (int64_t k = 0; k < count; ++k) outside |= uint64_t(index[k]) >= columns;
    met |= flaws(value, count) | (outside ? kMalformed : 0);
    return !outside;
  }

  void convert(int64_t count) {
    const auto each = [&](auto read) {
      for (int64_t k = 0; k < count; ++k) value[k] = is_finite(value[k]) ? read(value[k]) : 0;
    };
    if (reading_ == Reading::kGap) {
      for (int64_t k = 0; k < count; ++k) value[k] = value[k] != value[k] ? 1 : 0;
    } else if (reading_ == Reading::kAbove) {
      each([threshold = threshold_](double x) { return x > threshold ? 1.0 : 0.0; });
    } else if (reading_ == Reading::kSquare) {
      each([](double x) { return x * x; });
    } else if (met & (kMissing | kInfinite)) {
      each([](double x) { return x; });
    }
  }

  // A column stored twice in a row means the sum, which only a straight line can take in parts.
  // The loaded cells from `from` to `to` belong to `row`; a long row comes in several pieces.
  void look_for_repeats(int64_t row, int64_t from, int64_t to) {
    if (reading_ == Reading::kValue) return;
    int64_t unsorted = to - from < starts[row + 1] - starts[row];
    for (int64_t k = from + 1; k < to; ++k) unsorted |= index[k] <= index[k - 1];
    if (!unsorted) return;
    if (!last_row_) last_row_.reset(static_cast<uint32_t*>(std::calloc(sparse_.columns, 4)));
    bool repeats = !last_row_;  // Without the memory, the caller's safe path takes over.
    for (int64_t k = from; last_row_ && k < to; ++k)
      repeats |= std::exchange(last_row_[index[k]], uint32_t(row + 1)) == uint32_t(row + 1);
    if (repeats) met |= kRepeated;
  }

  Lookahead index_lines(int64_t row) const { return lines(sparse_.indices, row); }
  Lookahead value_lines(int64_t row) const { return lines(sparse_.values, row); }

  int result() const {
    require(!(met & kMalformed), "the sparse matrix is malformed: a column index is out of range");
    return met;
  }

 private:
  Lookahead lines(const Matrix& array, int64_t row) const {
    return array.run(starts[row], std::min(kPiece, starts[row + 1] - starts[row]));
  }

  const Sparse& sparse_;
  Reading reading_;
  double threshold_;
  // Zeroed by the system, so a short row of a very wide matrix pays only for the pages it touches.
  std::unique_ptr<uint32_t[], void (*)(void*)> last_row_{nullptr, std::free};
};

// The rows of the classes from `first` to `end`, a class after another, so that one class's counts
// stay in the cache. Threads take different classes, so they share nothing and add nothing up.
std::vector<int64_t> rows_by_class(const In<int32_t>& labels, int64_t first, int64_t end) {
  const int32_t* label = labels.data();
  const int64_t rows = labels.size(), others = end - first;
  const auto slot = [&](int64_t i) { return std::min<uint64_t>(label[i] - first, others); };
  std::vector<int64_t> next(others + 2);
  for (int64_t i = 0; i < rows; ++i) ++next[slot(i) + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<int64_t> order(next[others] + 1);
  for (int64_t i = 0; i < rows; ++i) {
    order[next[slot(i)]] = i;
    next[slot(i)] += int64_t(slot(i)) < others;
  }
  order.pop_back();
  return order;
}

// One part in `out` takes the sums of the readings; four take the moments of the stored values.
VECTORISED void count(Reader& reader, const std::vector<int64_t>& order, const int32_t* labels,
                      const double* weights, const Out<double, 3>& out) {
  const int64_t columns = out.shape(2), step = out.shape(1) * columns, rows = order.size();
  for (int64_t at = 0; at < rows; ++at) {
    const int64_t row = order[at], end = reader.starts[row + 1];
    __builtin_prefetch(&reader.starts[order[std::min(at + 8, rows - 1)]]);
    __builtin_prefetch(&weights[order[std::min(at + 8, rows - 1)]]);
    const int64_t soon = order[std::min(at + 3, rows - 1)];
    for (Lookahead ahead : {reader.index_lines(soon), reader.value_lines(soon)})
      while (ahead.runs > 0) ahead.next();
    double* __restrict sums = out.data() + labels[row] * columns;
    const double weight = weights[row];
    for (int64_t first = reader.starts[row]; first < end; first += kPiece) {
      const int64_t cells = std::min(kPiece, end - first);
      if (!reader.load(first, cells)) return;
      reader.look_for_repeats(row, 0, cells);
      if (out.shape(0) == 4) {
        for (int64_t k = 0; k < cells; ++k)
          add_moment(sums + reader.index[k], step, reader.value[k], weight);
        continue;
      }
      reader.convert(cells);
#pragma GCC unroll 4
      for (int64_t k = 0; k < cells; ++k) sums[reader.index[k]] += weight * reader.value[k];
    }
  }
}

VECTORISED void add(Reader& reader, const double* table, const Out<double, 2>& scores) {
  const int64_t *starts = reader.starts.data(), rows = scores.shape(0), classes = scores.shape(1);
  for (int64_t first = starts[0], top = 0; first < starts[rows];) {
    while (starts[top + 1] <= first) ++top;
    int64_t bottom = top + 1;  // Whole rows where they fit, else a piece of one.
    while (bottom < rows && starts[bottom + 1] - first <= kPiece) ++bottom;
    const int64_t cells = std::min(kPiece, starts[bottom] - first);
    const auto place = [&](int64_t row) { return std::clamp(starts[row] - first, {}, cells); };
    if (!reader.load(first, cells)) return;
    for (int64_t row = top; row < bottom; ++row)
      reader.look_for_repeats(row, place(row), place(row + 1));
    reader.convert(cells);
    for_runs_of_classes(classes, [&]<class Sum>(int64_t c, int64_t count) {
      for (int64_t row = top; row < bottom; ++row) {
        double* score = scores.data() + row * classes + c;
        Sum sum(score, count);
        for (int64_t k = place(row), end = place(row + 1); k < end; ++k) {
          Sum::prefetch(table + reader.index[k + kAhead] * classes + c);
          sum.add(table + reader.index[k] * classes + c, reader.value[k]);
        }
        sum.save(score);
      }
    });
    first += cells;
  }
}

}  // namespace

void bind_sparse(nb::module_& module) {
  using Column = const Matrix::Column&;
  nb::enum_<Reading>(module, "Reading")
      .value("VALUE", Reading::kValue)
      .value("ABOVE", Reading::kAbove)
      .value("SQUARE", Reading::kSquare)
      .value("GAP", Reading::kGap);
  nb::class_<Sparse>(module, "Sparse").def(nb::init<Column, Column, Column, int64_t>());
  module.def(
      "count_sparse",
      [](const Sparse& sparse, const In<int32_t>& labels, const In<double>& weights, int64_t first,
         int64_t end, const Out<double, 3>& out, Reading reading, double threshold) {
        require((out.shape(0) == 1 || out.shape(0) == 4) && 0 <= first && first <= end &&
                    end <= int64_t(out.shape(1)) && int64_t(out.shape(2)) == sparse.columns,
                "sums do not fit");
        require_labels(labels, weights, sparse.rows, out.shape(1));
        Reader reader(sparse, reading, threshold);
        count(reader, rows_by_class(labels, first, end), labels.data(), weights.data(), out);
        return reader.result();
      },
      WithoutGil());
  module.def(
      "add_sparse",
      [](const Sparse& sparse, const In<double, 2>& table, const Out<double, 2>& scores,
         Reading reading, double threshold) {
        require(int64_t(table.shape(0)) == sparse.columns && table.shape(1) == scores.shape(1) &&
                    int64_t(scores.shape(0)) == sparse.rows,
                "the table does not fit the columns and classes");
        Reader reader(sparse, reading, threshold);
        add(reader, table.data(), scores);
        return reader.result();
      },
      WithoutGil());
}
