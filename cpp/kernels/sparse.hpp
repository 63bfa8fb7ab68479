// Loops over the stored cells of a CSR matrix, read in place and checked as they are read.
#pragma once

#include <cstdlib>
#include <memory>
#include <numeric>
#include <span>

#include "checks.hpp"
#include "lanes.hpp"
#include "matrix.hpp"
#include "values.hpp"

BEGIN_LOOPS

namespace sparse {

constexpr int64_t kPiece = 1024, kAhead = 32;
constexpr int kMalformed = 1 << 16;

// What a loop takes from a stored cell. Only kGap takes anything from one that is not finite.
enum class Transform { kValue, kAbove, kSquare, kGap };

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
      return array.type == kTypeOf<int32_t> || array.type == kTypeOf<int64_t>;
    };
    require(is_index(starts) && is_index(indices) && rows >= 0 && columns > 0 &&
                indices.size() == values.size(),
            "the sparse matrix is malformed: its indptr, indices and data do not fit each other");
    require(columns <= INT32_MAX, "a sparse matrix may have at most 2,147,483,647 columns");
  }
};

inline constexpr auto as_index = [](int64_t, auto cell) {
  if constexpr (std::is_integral_v<decltype(cell)>) return int64_t(cell);
  return int64_t(-1);
};

inline constexpr auto as_column = [](int64_t, auto cell) {
  return int32_t(std::min<uint64_t>(as_index(0, cell), INT32_MAX));
};

// A row's cells in a piece. A long row comes in several pieces.
struct Segment {
  int64_t row, from, to;
};

// Goes through some rows in pieces of up to kPiece neighbouring cells, which it checks and
// converts.
class Reader {
 public:
  int64_t cells = 0;
  const int32_t* index;  // kAhead more may be read, to prefetch by.
  const double* value;

  Reader(const Sparse& sparse, std::vector<int64_t> rows, Transform transform, double threshold)
      : sparse_(sparse),
        rows_(std::move(rows)),
        starts_(sparse.rows + 1),
        transform_(transform),
        threshold_(threshold) {
    sparse.starts.by_column(0, starts_.size(), 0, 1, starts_.data(), 0, as_index);
    require(starts_[0] >= 0 && starts_.back() <= sparse.indices.rows &&
                std::is_sorted(starts_.begin(), starts_.end()),
            "the sparse matrix is malformed: its indptr does not fit its cells");
  }

  // False at the end, or if an index is out of range. Values stay as stored until `convert`.
  bool next() {
    int64_t end = 0;
    for (cells = segments_ = 0; at_ < rows_.size();) {
      const int64_t row = rows_[at_], first = starts_[row] + taken_;
      const int64_t count = std::min(kPiece, starts_[row + 1] - first);
      if (cells && (first != end || cells + count > kPiece)) break;
      if (count) segment_[segments_++] = {row, cells, cells + count};
      cells += count, end = first + count;
      taken_ = end < starts_[row + 1] ? taken_ + count : 0;
      at_ += !taken_;
    }
    index = read(sparse_.indices, end - cells, indices_, as_column);
    value = read(sparse_.values, end - cells, values_, as_double);
    uint32_t highest = 0;
    for (int64_t k = 0, n = cells; k < n; ++k) highest = std::max<uint32_t>(highest, index[k]);
    if (highest >= sparse_.columns) return met_ |= kMalformed, false;
    met_ |= flaws(value, cells);
    for (int64_t s = 0; transform_ != Transform::kValue && s < segments_; ++s)
      look_for_repeats(segment_[s]);
    return cells > 0;
  }

  std::span<const Segment> segments() const { return {segment_, size_t(segments_)}; }

  // Asks for the memory of a row to come. Rows in their stored order do not need it.
  template <class... ByRow>
  void prefetch(const ByRow*... also) {
    if (at_ + 12 >= rows_.size()) return;
    prefetch_near(&starts_[rows_[at_ + 12]]);
    const int64_t row = rows_[at_ + 2], first = starts_[row];
    const int64_t count = std::min(kPiece, starts_[row + 1] - first);
    (prefetch_near(also + row), ...);
    sparse_.indices.prefetch(first, count);
    sparse_.values.prefetch(first, count);
  }

  void convert() {
    const auto each = [&](auto read) {
      const double* stored = std::exchange(value, converted_);
      for (int64_t k = 0, n = cells; k < n; ++k) converted_[k] = read(stored[k]);
    };
    if (transform_ == Transform::kGap) {
      each([](double x) { return x != x ? 1.0 : 0.0; });
    } else if (transform_ == Transform::kAbove) {
      each([above = threshold_](double x) { return is_finite(x) & (x > above) ? 1.0 : 0.0; });
    } else if (transform_ == Transform::kSquare) {
      each([](double x) { return is_finite(x) ? x * x : 0; });
    } else if (met_ & (kMissing | kInfinite)) {
      each([](double x) { return is_finite(x) ? x : 0; });
    }
  }

  int result() const {
    require(!(met_ & kMalformed), "the sparse matrix is malformed: a column index is out of range");
    return met_;
  }

 private:
  // In place where that can be, and otherwise through `copy`.
  template <class T, class Convert>
  const T* read(const Matrix& from, int64_t first, T* copy, Convert convert) const {
    if (const T* all = from.array<T>(); all && first + cells + kAhead <= from.rows)
      return all + first;
    from.by_column(first, cells, 0, 1, copy, 0, convert);
    return copy;
  }

  // A column stored twice in a row means the sum, which only a straight line can take in parts.
  void look_for_repeats(const Segment& segment) {
    const auto [row, from, to] = segment;
    int64_t unsorted = to - from < starts_[row + 1] - starts_[row];
    for (int64_t k = from + 1; k < to; ++k) unsorted |= index[k] <= index[k - 1];
    if (!unsorted) return;
    if (!last_row_) last_row_.reset(static_cast<uint32_t*>(std::calloc(sparse_.columns, 4)));
    bool repeats = !last_row_;  // Without the memory, the caller's safe path takes over.
    for (int64_t k = from; last_row_ && k < to; ++k)
      repeats |= std::exchange(last_row_[index[k]], uint32_t(row + 1)) == uint32_t(row + 1);
    if (repeats) met_ |= kRepeated;
  }

  const Sparse& sparse_;
  std::vector<int64_t> rows_, starts_;
  Transform transform_;
  double threshold_;
  int met_ = 0;
  size_t at_ = 0;  // In `rows_`.
  int64_t taken_ = 0, segments_ = 0;
  Segment segment_[kPiece];
  int32_t indices_[kPiece + kAhead] = {};
  double values_[kPiece], converted_[kPiece];
  // Zeroed by the system, so a short row of a very wide matrix pays only for the pages it touches.
  std::unique_ptr<uint32_t[], void (*)(void*)> last_row_{nullptr, std::free};
};

// The rows of the classes from `first` to `end`, a class after another, so that one class's counts
// stay in the cache. Threads take different classes, so they share nothing and add nothing up.
std::vector<int64_t> rows_by_class(const In<int32_t>& labels, int64_t first, int64_t end) {
  const int32_t* label = labels.data();
  std::vector<int64_t> own(labels.size() + 1), next(end - first + 1);
  int64_t count = 0;
  for (int64_t i = 0, rows = labels.size(); i < rows; ++i) {
    own[count] = i;
    count += (label[i] >= first) & (label[i] < end);
  }
  own.resize(count);
  for (int64_t row : own) ++next[label[row] - first + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<int64_t> order(count);
  for (int64_t row : own) order[next[label[row] - first]++] = row;
  return order;
}

// One part in `out` takes the sums of the readings; four take the moments of the stored values.
inline void count(Reader& reader, const int32_t* labels, const double* weights,
                  const Out<double, 3>& out) {
  const int64_t columns = out.shape(2), step = out.shape(1) * columns;
  const bool is_moments = out.shape(0) == 4;
  while (reader.next()) {
    reader.prefetch(labels, weights);
    if (!is_moments) reader.convert();
    const int32_t* index = reader.index;
    const double* value = reader.value;
    for (const auto [row, from, to] : reader.segments()) {
      double* __restrict sums = out.data() + labels[row] * columns;
      const double weight = weights[row];
      for (int64_t k = from; is_moments && k < to; ++k)
        add_moment(sums + index[k], step, value[k], weight);
      UNROLL(2)
      for (int64_t k = from; !is_moments && k < to; ++k) sums[index[k]] += weight * value[k];
    }
  }
}

inline void add(Reader& reader, const double* table, const Out<double, 2>& scores) {
  const int64_t classes = scores.shape(1);
  while (reader.next()) {
    reader.convert();
    for_runs_of_classes(classes, [&]<class Sum>(int64_t first, int64_t count) {
      const auto of = [&](int64_t k) { return table + reader.index[k] * classes + first; };
      for (int64_t k = 0; k < std::min(kAhead, reader.cells); ++k) Sum::prefetch_row(of(k));
      for (const auto [row, from, to] : reader.segments()) {
        double* score = scores.data() + row * classes + first;
        Sum sum(score, count);
        for (int64_t k = from; k < to; ++k) {
          Sum::prefetch_row(of(k + kAhead));
          sum.add(of(k), reader.value[k]);
        }
        sum.save(score);
      }
    });
  }
}

}  // namespace sparse

END_LOOPS
