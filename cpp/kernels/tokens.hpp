// Sparse counts: per token, the classes that have it, in ascending order, and how often.
#pragma once

#include <cmath>
#include <numeric>
#include <optional>

#include "lanes.hpp"
#include "vocabulary.hpp"

namespace tokens {

// What is left of a count below this share of the amount taken from it is rounding.
constexpr double kRounding = 1e-10;

using Starts = In<int64_t>;
using Ids = In<int32_t>;

// A CSR matrix of tokens by classes.
template <class Count>
struct Csr {
  std::vector<int64_t> indptr{0};
  std::vector<int32_t> indices;
  std::vector<Count> data;
};

// The cells of a classes by tokens table that are not 0.
inline Csr<double> sparse_of(const Strided& table) {
  Csr<double> csr;
  for (size_t t = 0; t < table.shape(1); ++t) {
    for (size_t c = 0; c < table.shape(0); ++c) {
      const double count =
          table.data()[int64_t(c) * table.stride(0) + int64_t(t) * table.stride(1)];
      if (count != 0) csr.indices.push_back(c), csr.data.push_back(count);
    }
    csr.indptr.push_back(csr.data.size());
  }
  return csr;
}

class TokenCounts {
 public:
  int64_t distinct = 0, pairs = 0;  // The words, and the (word, class) pairs, that have a count.

  // The words and cells that it has memory for, which include those that lost their counts.
  int64_t room() const { return vocabulary_.size + cells_.size(); }

  // Returns per word 1 where it gained its first count, -1 where it lost its last, else 0.
  std::vector<int8_t> add(std::string_view words, const Starts& starts, const Ids& classes,
                          const In<double>& counts) {
    const WordList list(words);
    require(require_runs(starts, classes.size()) == list.size() && counts.size() == classes.size(),
            "counts do not fit their words");
    std::vector<int8_t> changes(list.size());
    vocabulary_.reserve(std::max<size_t>(vocabulary_.size, list.size()));
    std::vector<int32_t> ids(list.size(), -1);
    for (int64_t i = 0; i < list.size(); ++i) {
      if (i + 8 < list.size()) vocabulary_.prefetch(list.hashes[i + 8]);
      if (starts(i) < starts(i + 1)) ids[i] = vocabulary_.add(list.hashes[i], list.words[i]);
    }
    rows_.resize(vocabulary_.size);
    if (const size_t about = cells_.size() + 2 * classes.size(); about > cells_.capacity())
      cells_.reserve(2 * about);
    for (int64_t i = 0; i < list.size(); ++i) {
      prefetch(ids, i);
      if (ids[i] < 0) continue;
      Row& row = rows_[ids[i]];
      const int64_t before = row.size;
      for (int64_t k = starts(i), end = starts(i + 1), at = 0; k < end; ++k)
        at = add(row, at, classes(k), counts(k), end - k);
      distinct += changes[i] = (row.size > 0) - (before > 0);
      pairs += row.size - before;
    }
    return changes;
  }

  // The counts of the given words; an unknown word has none.
  Csr<double> gather(std::string_view words) const {
    return copy_rows(find_words(words, vocabulary_));
  }

  // The same into a table of zeros, classes by words. Returns the words that have none.
  std::vector<int64_t> gather_dense(std::string_view words, const Out<double, 2>& table) const {
    const Csr<double> csr = gather(words);
    require(table.shape(1) + 1 == csr.indptr.size(), "the table does not fit the words");
    require_indices(csr.indices, table.shape(0));
    std::vector<int64_t> unknown;
    for (size_t t = 0; t < table.shape(1); ++t) {
      if (csr.indptr[t] == csr.indptr[t + 1]) unknown.push_back(t);
      for (int64_t k = csr.indptr[t]; k < csr.indptr[t + 1]; ++k)
        table(csr.indices[k], t) = csr.data[k];
    }
    return unknown;
  }

  // The counts of every word that has one. The words are appended to `words`.
  Csr<double> contents(std::string& words) const {
    const char* word = vocabulary_.words.c_str();
    std::vector<int32_t> ids;
    for (size_t id = 0; id < rows_.size(); ++id) {
      const size_t length = std::strlen(word) + 1;
      if (rows_[id].size > 0) {
        words.append(word, length);
        ids.push_back(id);
      }
      word += length;
    }
    return copy_rows(ids);
  }

  // Gives class c the number places[c]; -1 drops its counts.
  void rearrange(const Ids& places) {
    for (Row& row : rows_) {
      Cell *first = cells_.data() + row.start, *end = first + row.size;
      for (Cell* cell = first; cell < end; ++cell) {
        require(size_t(cell->label) < places.size(), "a class has no place");
        cell->label = places(cell->label);
      }
      end = std::remove_if(first, end, [](Cell cell) { return cell.label < 0; });
      std::sort(first, end, [](Cell a, Cell b) { return a.label < b.label; });
      pairs -= row.size - (end - first), distinct -= row.size > 0 && end == first;
      row.size = end - first;
    }
  }

 private:
  struct PACKED Cell {
    int32_t label;
    double count;
  };
  struct Row {
    int64_t start = 0;
    int32_t size = 0, capacity = 0;
  };
  Vocabulary vocabulary_;
  std::vector<Row> rows_;
  std::vector<Cell> cells_;

  void prefetch(const std::vector<int32_t>& ids, size_t i) const {
    if (i + 16 < ids.size() && ids[i + 16] >= 0) prefetch_near(&rows_[ids[i + 16]]);
    if (i + 8 < ids.size() && ids[i + 8] >= 0)
      prefetch_near(cells_.data() + rows_[ids[i + 8]].start);
  }

  Csr<double> copy_rows(const std::vector<int32_t>& ids) const {
    Csr<double> csr;
    std::vector<int64_t> firsts(ids.size() + 16), &cuts = csr.indptr;
    cuts.resize(ids.size() + 1);
    for (size_t i = 0; i < ids.size(); ++i) {
      const Row row = ids[i] < 0 ? Row() : rows_[ids[i]];
      firsts[i] = row.start;
      cuts[i + 1] = cuts[i] + row.size;
    }
    csr.indices.resize(cuts.back());
    csr.data.resize(cuts.back());
    for (size_t i = 0; i < ids.size(); ++i) {
      prefetch_near(cells_.data() + firsts[i + 16]);
      const Cell* cell = cells_.data() + firsts[i];
      for (int64_t at = cuts[i]; at < cuts[i + 1]; ++at, ++cell) {
        csr.indices[at] = cell->label;
        csr.data[at] = cell->count;
      }
    }
    return csr;
  }

  void move(Row& row, int64_t capacity) {
    require(capacity < INT32_MAX, "too many classes");
    const int64_t start = cells_.size();
    cells_.resize(start + capacity);
    std::copy_n(cells_.begin() + row.start, row.size, cells_.begin() + start);
    row = {start, row.size, int32_t(capacity)};
  }

  // Labels mostly ascend, so the search begins `at` the last one's place. Returns this one's.
  int64_t add(Row& row, int64_t at, int32_t label, double count, int64_t to_come) {
    Cell* cells = cells_.data() + row.start;
    if (at == row.size || cells[at].label > label) at = 0;
    if (row.size - at > 32)
      at = std::ranges::partition_point(cells + at, cells + row.size,
                                        [=](Cell c) { return c.label < label; }) -
           cells;
    while (at < row.size && cells[at].label < label) ++at;
    if (at < row.size && cells[at].label == label) {
      cells[at].count = cells[at].count + count;
      if (cells[at].count > -count * kRounding) return at;
      std::copy(cells + at + 1, cells + row.size--, cells + at);
    } else if (count > 0) {
      if (row.size == row.capacity) move(row, row.size + std::max<int64_t>(row.size, to_come));
      cells = cells_.data() + row.start;
      if (at < row.size) std::copy_backward(cells + at, cells + row.size, cells + row.size + 1);
      cells[at] = {label, count}, ++row.size;
    }
    return at;
  }
};

// Counts the tokens of documents by class.
inline Csr<double> count_tokens(const Documents& documents, const Ids& labels,
                                const In<double>& weights) {
  Csr<double> csr;
  const int64_t rows = documents.size(), distinct = documents.distinct;
  require_labels(labels, weights, rows, INT32_MAX);
  std::vector<int64_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return labels(a) < labels(b); });
  struct Found {
    int32_t id, label;
    double count;
  };
  std::vector<Found> found;
  std::vector<double> sums(distinct);
  std::vector<int32_t> touched(distinct + 1);
  std::vector<int64_t>& cuts = csr.indptr;
  cuts.assign(distinct + 2, 0);
  for (int64_t i = 0, size = 0; i < rows; ++i) {
    const int64_t row = order[i];
    const double weight = weights(row);
    for (int64_t k = documents.starts[row], end = weight > 0 ? documents.starts[row + 1] : 0;
         k < end; ++k) {
      const int32_t id = touched[size] = documents.ids[k];
      size += sums[id] == 0;
      sums[id] += weight;
    }
    if (i + 1 < rows && labels(order[i + 1]) == labels(row)) continue;
    for (; size > 0; --size) {
      const int32_t id = touched[size - 1];
      found.push_back({id, labels(row), std::exchange(sums[id], 0)});
      ++cuts[id + 2];
    }
  }
  std::partial_sum(cuts.begin(), cuts.end(), cuts.begin());
  csr.indices.resize(found.size());
  csr.data.resize(found.size());
  for (const Found& pair : found) {
    const int64_t at = cuts[pair.id + 1]++;
    csr.indices[at] = pair.label;
    csr.data[at] = pair.count;
  }
  cuts.pop_back();
  return csr;
}

// Adds each token's values to its document's scores, and tells how many tokens had any.
inline void add_tokens(const Starts& starts, const Starts& cuts, const Ids& classes,
                       const In<float>& values, const Out<double, 2>& scores,
                       const Out<double>& known) {
  const size_t rows = require_runs(starts, require_runs(cuts, classes.size()));
  require_indices(classes, scores.shape(1));
  require(values.size() == classes.size() && scores.shape(0) == rows && known.size() == rows,
          "scores do not fit the documents");
  const int32_t* label = classes.data();
  for (size_t row = 0; row < rows; ++row) {
    double* __restrict score = scores.data() + row * scores.shape(1);
    for (int64_t at = cuts(starts(row)), end = cuts(starts(row + 1)); at < end; ++at)
      score[label[at]] += values.data()[at];
    int64_t found = 0;
    for (int64_t k = starts(row); k < starts(row + 1); ++k) found += cuts(k) < cuts(k + 1);
    known(row) = found;
  }
}

BEGIN_LOOPS

// Adds the rows of a table that some tokens pick.
inline void add_rows(const double* table, const int32_t* picked, int64_t count, double* sums,
                     int64_t classes) {
  for_runs_of_classes(classes, [&]<class Sum>(int64_t first, int64_t width) {
    Sum sum(sums + first, width);
    for (int64_t k = 0; k < count; ++k) {
      if (k + 8 < count) Sum::prefetch_row(table + picked[k + 8] * classes + first);
      sum.add(table + picked[k] * classes + first, 1);
    }
    sum.save(sums + first);
  });
}

END_LOOPS

// Values by token and class, checked once. Without words, its tokens are numbered as those of the
// documents that it is used on.
class TokenTable {
 public:
  TokenTable(std::optional<std::string_view> words, Starts indptr, Ids indices, In<double> data,
             In<double> per_token)
      : indptr_(indptr), indices_(indices), data_(data), per_token_(per_token) {
    tokens_ = require_runs(indptr, indices.size());
    require_indices(indices, per_token.size());
    require(data.size() == indices.size(), "values do not fit their classes");
    if (words) number_words(*words, vocabulary_.emplace());
    require(!words || vocabulary_->size == tokens_, "values do not fit their words");
    spread_out();
  }

  const Vocabulary* vocabulary() const { return vocabulary_ ? &*vocabulary_ : nullptr; }

  // Adds (values + known * per_token) / (1 + known)^damping, where `known` is how many of a
  // document's tokens have any value. Returns those numbers.
  std::vector<double> add(const Documents& documents, double damping,
                          const Out<double, 2>& scores) const {
    const int64_t rows = documents.size(), classes = per_token_.size();
    require(int64_t(scores.shape(0)) == rows && int64_t(scores.shape(1)) == classes,
            "scores do not fit the documents");
    require(vocabulary_ || documents.distinct == tokens_, "the table does not fit the documents");
    const auto found =
        vocabulary_ ? find_words(*documents.words, *vocabulary_) : std::vector<int32_t>();
    std::vector<double> sums(classes), known(rows);
    for (int64_t i = 0; i < rows; ++i) {
      std::fill(sums.begin(), sums.end(), 0.0);
      for (int64_t k = documents.starts[i], end = documents.starts[i + 1]; k < end; k += kAtOnce)
        known[i] += add_some(&documents.ids[k], std::min(kAtOnce, end - k), found, sums.data());
      const double scale = damping ? std::pow(1 + known[i], -damping) : 1;
      for (int64_t c = 0; c < classes; ++c)
        scores(i, c) += (sums[c] + known[i] * per_token_(c)) * scale;
    }
    return known;
  }

 private:
  std::optional<Vocabulary> vocabulary_;
  Starts indptr_;
  Ids indices_;
  In<double> data_, per_token_;
  int64_t tokens_;

  static constexpr int32_t kRare = -1, kUnknown = -2;
  static constexpr int64_t kAtOnce = 512;
  std::vector<int32_t> row_of_;  // Each token's in `table_`, after one entry for the unknown.
  std::vector<double> table_;

  // A token that a quarter of the classes have gets a whole row, which adds without a branch.
  void spread_out() {
    const int64_t classes = per_token_.size();
    int32_t rows = 0;
    row_of_.assign(tokens_ + 1, kUnknown);
    for (int64_t t = 0; t < tokens_; ++t)
      if (const int64_t size = indptr_(t + 1) - indptr_(t))
        row_of_[t + 1] = 4 * size >= classes ? rows++ : kRare;
    table_.resize(rows * classes);
    for (int64_t t = 0; t < tokens_; ++t)
      for (int64_t at = indptr_(t); row_of_[t + 1] >= 0 && at < indptr_(t + 1); ++at)
        table_[row_of_[t + 1] * classes + indices_(at)] += data_(at);
  }

  // Returns how many of the tokens are known.
  int64_t add_some(const int32_t* ids, int64_t count, const std::vector<int32_t>& found,
                   double* sums) const {
    int32_t common[kAtOnce], rare[kAtOnce];
    int64_t commons = 0, rares = 0;
    for (int64_t k = 0; k < count; ++k) {
      const int32_t token = rare[rares] = found.empty() ? ids[k] : found[ids[k]];
      const int32_t row = common[commons] = row_of_[token + 1];
      commons += row >= 0, rares += row == kRare;
    }
    for (int64_t k = 0; k < rares; ++k) {
      prefetch_near(indices_.data() + indptr_(rare[k]));
      prefetch_near(data_.data() + indptr_(rare[k]));
    }
    vectorised<add_rows>(table_.data(), common, commons, sums, per_token_.size());
    for (int64_t k = 0; k < rares; ++k)
      for (int64_t at = indptr_(rare[k]); at < indptr_(rare[k] + 1); ++at)
        sums[indices_(at)] += data_(at);
    return commons + rares;
  }
};

// For every token of every document in turn, its counts without the documents of the same unit.
inline Csr<float> held_out_tokens(const Starts& starts, const Ids& ids, const Ids& labels,
                                  const In<double>& weights, const Starts& units,
                                  const Starts& cuts, const Ids& classes,
                                  const In<double>& counts) {
  Csr<float> csr;
  const int64_t rows = require_runs(starts, ids.size());
  require_indices(ids, require_runs(cuts, classes.size()));
  require_labels(labels, weights, rows, INT32_MAX);
  require(counts.size() == classes.size(), "counts do not fit their classes");
  const int32_t *id = ids.data(), *label = classes.data();
  const int64_t* cut = cuts.data();
  int64_t most = 0, size = 0;
  for (size_t k = 0; k < ids.size(); ++k) most += cut[id[k] + 1] - cut[id[k]];
  csr.indices.resize(most);
  csr.data.resize(most);
  csr.indptr.reserve(ids.size() + 1);
  std::vector<double> own(counts.size());
  for (int64_t u = 0, n = require_runs(units, rows); u < n; ++u) {
    for (int64_t row = units(u); row < units(u + 1); ++row)
      for (int64_t k = starts(row); k < starts(row + 1); ++k)
        for (int64_t at = cut[id[k]]; at < cut[id[k] + 1]; ++at)
          own[at] += label[at] == labels(row) ? weights(row) : 0;
    const int64_t first = starts(units(u)), end = starts(units(u + 1));
    for (int64_t k = first; k < end; ++k) {
      for (int64_t at = cut[id[k]]; at < cut[id[k] + 1]; ++at) {
        const double left = counts.data()[at] - own[at];
        csr.indices[size] = label[at];
        csr.data[size] = left;
        size += left > own[at] * kRounding;
      }
      csr.indptr.push_back(size);
    }
    for (int64_t k = first; k < end; ++k)
      std::fill(own.begin() + cut[id[k]], own.begin() + cut[id[k] + 1], 0.0);
  }
  csr.indices.resize(size);
  csr.data.resize(size);
  return csr;
}

}  // namespace tokens
