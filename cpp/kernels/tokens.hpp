// Sparse counts: per token, the classes that have it, in ascending order, and how often.
#pragma once

#include <cmath>
#include <numeric>
#include <optional>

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
    for (int64_t i = 0; i < list.size(); ++i) {
      prefetch(ids, i);
      if (ids[i] < 0) continue;
      Row& row = rows_[ids[i]];
      const int64_t before = row.size;
      if (row.capacity == 0) move(row, starts(i + 1) - starts(i));
      for (int64_t k = starts(i); k < starts(i + 1); ++k) add(row, classes(k), counts(k));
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

  void add(Row& row, int32_t label, double count) {
    if (row.size == row.capacity && count > 0 && !holds(row, label))
      move(row, 2 * int64_t(row.size));
    Cell *cell = place(row, label), *end = cells_.data() + row.start + row.size;
    if (cell != end && cell->label == label) {
      cell->count = cell->count + count;
      if (cell->count > -count * kRounding) return;
      std::copy(cell + 1, end, cell);
      --row.size;
    } else if (count > 0) {
      std::copy_backward(cell, end, end + 1);
      *cell = {label, count};
      ++row.size;
    }
  }

  Cell* place(const Row& row, int32_t label) {
    Cell* first = cells_.data() + row.start;
    if (row.size == 0 || first[row.size - 1].label < label) return first + row.size;
    return std::partition_point(first, first + row.size, [=](Cell c) { return c.label < label; });
  }

  bool holds(const Row& row, int32_t label) {
    const Cell* cell = place(row, label);
    return cell != cells_.data() + row.start + row.size && cell->label == label;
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

template <class Value>
inline void add_values(const int64_t* starts, int64_t rows, const int32_t* ids, const int64_t* cuts,
                       const int32_t* labels, const Value* values, double* scores, int64_t classes,
                       double* known) {
  for (int64_t row = 0; row < rows; ++row) {
    double* __restrict score = scores + row * classes;
    int64_t found = 0;
    for (int64_t k = starts[row]; k < starts[row + 1]; ++k) {
      if (k + 16 < starts[rows]) {
        prefetch_near(cuts + ids[k + 16]);
        prefetch_near(values + cuts[ids[k + 8]]);
        prefetch_near(labels + cuts[ids[k + 8]]);
      }
      const int64_t first = cuts[ids[k]], size = cuts[ids[k] + 1] - first;
      found += size > 0;
      if (size == classes) {
        for (int64_t c = 0; c < classes; ++c) score[c] += values[first + c];
      } else {
        for (int64_t at = first; at < first + size; ++at) score[labels[at]] += values[at];
      }
    }
    known[row] = found;
  }
}

// Adds each token's values to its document's scores, and tells how many tokens had any.
inline void add_tokens(const Starts& starts, const Ids& ids, const Starts& cuts, const Ids& classes,
                       const In<float>& values, const Out<double, 2>& scores,
                       const Out<double>& known) {
  const size_t rows = require_runs(starts, ids.size());
  require_indices(ids, require_runs(cuts, classes.size()));
  require_indices(classes, scores.shape(1));
  require(values.size() == classes.size() && scores.shape(0) == rows && known.size() == rows,
          "scores do not fit the documents");
  vectorised<add_values<float>>(starts.data(), rows, ids.data(), cuts.data(), classes.data(),
                                values.data(), scores.data(), scores.shape(1), known.data());
}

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
    const Runs own = vocabulary_ ? renumbered(documents) : Runs();
    std::vector<double> sums(rows * classes), known(rows);
    vectorised<add_values<double>>((vocabulary_ ? own.starts : documents.starts).data(), rows,
                                   (vocabulary_ ? own.items : documents.ids).data(), indptr_.data(),
                                   indices_.data(), data_.data(), sums.data(), classes,
                                   known.data());
    for (int64_t i = 0; i < rows; ++i) {
      const double scale = damping ? std::pow(1 + known[i], -damping) : 1;
      for (int64_t c = 0; c < classes; ++c)
        scores(i, c) += (sums[i * classes + c] + known[i] * per_token_(c)) * scale;
    }
    return known;
  }

 private:
  std::optional<Vocabulary> vocabulary_;
  Starts indptr_;
  Ids indices_;
  In<double> data_, per_token_;
  int64_t tokens_;

  Runs renumbered(const Documents& documents) const {
    const std::vector<int32_t> found = find_words(*documents.words, *vocabulary_);
    Runs runs;
    runs.items.reserve(documents.ids.size());
    for (int64_t row = 0; row < documents.size(); ++row) {
      for (int64_t k = documents.starts[row]; k < documents.starts[row + 1]; ++k)
        if (const int32_t id = found[documents.ids[k]]; id >= 0) runs.items.push_back(id);
      runs.end_run();
    }
    return runs;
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
