// Sparse counts: per token, the classes that have it, in ascending order, and how often.
#pragma once

#include <functional>
#include <numeric>
#include <optional>
#include <span>
#include <unordered_map>

#include "vocabulary.hpp"

namespace tokens {

// What is left of a count below this share of the amount taken from it is rounding.
constexpr double kRounding = 1e-10;

using Starts = In<int64_t>;
using Ids = In<int32_t>;

// A CSR matrix of tokens by classes.
struct Csr {
  std::vector<int64_t> indptr{0};
  std::vector<int32_t> indices;
  std::vector<double> data;
};

// The cells of a classes by tokens table that are not 0.
inline Csr sparse_of(const Strided& table) {
  Csr csr;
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

struct PACKED Cell {
  int32_t label;
  double count;
};

// How many rows have a word, in a store that withholds spellings.
struct Sightings {
  static constexpr double kMost = (1 << 30) - 1;
  uint32_t rows : 30 = 0;
  uint32_t is_spelt : 1 = 0;      // Whether its spelling may be given, once it has two rows.
  uint32_t has_spelling : 1 = 0;  // Whether the shard holds one.

  bool is_shown() const { return is_spelt & (rows >= 2); }
};

// The counts of some of the words. A cache line holds no part of two shards.
struct alignas(64) Shard {
  struct Row {
    int64_t start = 0;
    int32_t size = 0, capacity = 0;
  };
  Vocabulary vocabulary{2048};
  std::vector<Row> rows;
  std::vector<Cell> cells;
  std::vector<Sightings> sightings;
  std::unordered_map<int32_t, std::string> spelt_later;  // The words that first came withheld.
  int64_t distinct = 0, pairs = 0;

  std::span<const Cell> cells_of(const Row& row) const {
    return {cells.data() + row.start, size_t(row.size)};
  }

  // Returns 1 if the row gained its first count, -1 if it lost its last, and else 0.
  int add(Row& row, const int32_t* labels, const double* counts, int64_t size) {
    const int64_t before = row.size;
    for (int64_t k = 0, at = 0; k < size; ++k) at = add(row, at, labels[k], counts[k], size - k);
    const int change = (row.size > 0) - (before > 0);
    distinct += change, pairs += row.size - before;
    return change;
  }

  // Notes that so many `more` rows have a word. Under the `fewest`, they do not spell it out.
  void sight(int32_t id, std::string_view word, bool is_new, double more, double fewest) {
    Sightings& seen = sightings[id];
    const bool has_spelling = !is_withheld(word), spells = has_spelling & (more >= fewest);
    seen.has_spelling |= is_new & has_spelling;
    if (spells & !seen.has_spelling) spelt_later[id] = word, seen.has_spelling = true;
    seen.is_spelt = spells | seen.is_shown();
    const double total = seen.rows + more;
    const bool is_gone = more < 0 && !rows[id].size;
    seen.rows = total > 0 && !is_gone ? std::min(total, Sightings::kMost) : 0;
  }

  void rearrange(const Ids& places) {
    for (Row& row : rows) {
      Cell *first = cells.data() + row.start, *end = first + row.size;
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
  void move(Row& row, int64_t capacity) {
    require(capacity < INT32_MAX, "too many classes");
    const int64_t start = cells.size();
    cells.resize(start + capacity);
    std::copy_n(cells.begin() + row.start, row.size, cells.begin() + start);
    row = {start, row.size, int32_t(capacity)};
  }

  // Labels mostly ascend, so the search begins `at` the last one's place. Returns this one's.
  int64_t add(Row& row, int64_t at, int32_t label, double count, int64_t to_come) {
    Cell* own = cells.data() + row.start;
    if (at == row.size || own[at].label > label) at = 0;
    if (row.size - at > 32)
      at = std::ranges::partition_point(own + at, own + row.size,
                                        [=](Cell c) { return c.label < label; }) -
           own;
    while (at < row.size && own[at].label < label) ++at;
    if (at < row.size && own[at].label == label) {
      own[at].count = own[at].count + count;
      if (own[at].count > -count * kRounding) return at;
      std::copy(own + at + 1, own + row.size--, own + at);
    } else if (count > 0) {
      if (row.size == row.capacity) move(row, row.size + std::max<int64_t>(row.size, to_come));
      own = cells.data() + row.start;
      if (at < row.size) std::copy_backward(own + at, own + row.size, own + row.size + 1);
      own[at] = {label, count}, ++row.size;
    }
    return at;
  }
};

// A word's hash picks its shard, so that threads can change different shards at once.
constexpr int kShards = 16;

inline int shard_of(uint64_t hash) { return hash / (UINT64_MAX / kShards + 1); }

class TokenCounts {
 public:
  // The words, and the (word, class) pairs, that have a count.
  int64_t distinct() const { return sum(&Shard::distinct); }
  int64_t pairs() const { return sum(&Shard::pairs); }

  // The words and cells that it has memory for, which include those that lost their counts.
  int64_t room() const {
    return sum([](const Shard& shard) { return shard.rows.size() + shard.cells.size(); });
  }

  // The counts of the given words; an unknown word has none.
  Csr gather(std::string_view words) const {
    const WordList list(words);
    std::vector<const Shard::Row*> rows(list.size() + kAhead);
    for (int64_t i = 0; i < list.size(); ++i) {
      if (i + kAhead < list.size()) prefetch_word(list.hashes[i + kAhead]);
      const Shard& shard = shards_[shard_of(list.hashes[i])];
      const int32_t id = shard.vocabulary.find(list.hashes[i]);
      rows[i] = id < 0 ? &kNoRow : &shard.rows[id];
    }
    std::vector<std::span<const Cell>> found(list.size());
    for (int64_t i = 0; i < list.size(); ++i) {
      prefetch_near(rows[i + kAhead]);
      found[i] = shards_[shard_of(list.hashes[i])].cells_of(*rows[i]);
    }
    return copied(found);
  }

  // The same into a table of zeros, classes by words. Returns the words that have none.
  std::vector<int64_t> gather_dense(std::string_view words, const Out<double, 2>& table) const {
    const Csr csr = gather(words);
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

  // The counts of every word that has one, in order of arrival. The words are appended to `words`.
  Csr contents(std::string& words) const {
    std::vector<std::span<const Cell>> found;
    found.reserve(distinct());
    size_t ids[kShards] = {}, places[kShards] = {};
    for (uint8_t s : arrivals_) {
      const Shard& shard = shards_[s];
      const std::string_view word(shard.vocabulary.words.c_str() + places[s]);
      places[s] += word.size() + 1;
      if (const Shard::Row& row = shard.rows[ids[s]++]; row.size > 0) {
        words.append(word.data(), word.size() + 1);
        found.push_back(shard.cells_of(row));
      }
    }
    return copied(found);
  }

  // The same with each word's `seen` rows, and in the order of the hashes, since that of arrival
  // would retell the first rows. With `withholds`, a word that is not shown is withheld.
  Csr by_hash(bool withholds, std::string& words, std::vector<double>& seen) const {
    std::vector<std::span<const Cell>> found;
    found.reserve(distinct()), seen.reserve(distinct());
    words.reserve(distinct() * (kWithheldSize + 1));
    for (const Shard& shard : shards_) {
      const WordList list(shard.vocabulary.words);
      require(int64_t(shard.sightings.size()) == list.size(), "words came without their rows");
      const auto order = sorted(list.hashes);
      for (size_t k = 0; k < order.size(); ++k) {
        if (k + kAhead < order.size()) prefetch_near(&shard.rows[order[k + kAhead].second]);
        const auto [hash, id] = order[k];
        if (!shard.rows[id].size) continue;
        const Sightings own = shard.sightings[id];
        if (own.has_spelling && !(withholds ? own.is_shown() : own.is_spelt))
          append_withheld(hash, words);
        else if (own.has_spelling && is_withheld(list[id]) && shard.spelt_later.contains(id))
          words.append(shard.spelt_later.at(id));
        else
          words.append(list[id]);
        words.push_back('\0');
        found.push_back(shard.cells_of(shard.rows[id])), seen.push_back(own.rows);
      }
    }
    return copied(found);
  }

  // How many rows have each of the given words; 0 for one that is not shown.
  std::vector<double> shown_rows(std::string_view words) const {
    const WordList list(words);
    std::vector<double> rows(list.size());
    for (int64_t i = 0; i < list.size(); ++i) {
      const Shard& shard = shards_[shard_of(list.hashes[i])];
      const size_t id = shard.vocabulary.find(list.hashes[i]);
      if (id < shard.sightings.size() && shard.sightings[id].is_shown())
        rows[i] = shard.sightings[id].rows;
    }
    return rows;
  }

  // Gives class c the number places[c], in some shards; -1 drops its counts.
  void rearrange(const Ids& places, int first, int end) {
    require_shards(first, end);
    for (int s = first; s < end; ++s) shards_[s].rearrange(places);
  }

 private:
  friend class Addition;
  static constexpr int64_t kAhead = 16;
  static inline const Shard::Row kNoRow;
  Shard shards_[kShards];
  std::vector<uint8_t> arrivals_;  // The shard of each word.

  static void require_shards(int first, int end) {
    require(0 <= first && first < end && end <= kShards, "there are no such shards");
  }

  template <class Measure>
  int64_t sum(Measure measure) const {
    int64_t total = 0;
    for (const Shard& shard : shards_) total += std::invoke(measure, shard);
    return total;
  }

  ALWAYS_INLINE void prefetch_word(uint64_t hash) const {
    shards_[shard_of(hash)].vocabulary.prefetch(hash);
  }

  // A shard's hashes with their places. They are spread evenly, so one pass all but sorts them.
  static std::vector<std::pair<uint64_t, int32_t>> sorted(const std::vector<uint64_t>& hashes) {
    const int bits = std::bit_width(hashes.size()) | 1;
    const auto bucket = [=](uint64_t hash) { return hash * kShards >> (64 - bits); };
    std::vector<int32_t> ends((size_t(1) << bits) + 1);
    for (uint64_t hash : hashes) ++ends[bucket(hash) + 1];
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    std::vector<std::pair<uint64_t, int32_t>> pairs(hashes.size());
    for (size_t i = 0; i < hashes.size(); ++i) pairs[ends[bucket(hashes[i])]++] = {hashes[i], i};
    for (int32_t first = 0; int32_t end : ends) {
      if (end - first > 1) std::sort(pairs.begin() + first, pairs.begin() + end);
      first = end;
    }
    return pairs;
  }

  static Csr copied(const std::vector<std::span<const Cell>>& rows) {
    Csr csr{std::vector<int64_t>(rows.size() + 1)};
    for (size_t i = 0; i < rows.size(); ++i) csr.indptr[i + 1] = csr.indptr[i] + rows[i].size();
    csr.indices.resize(csr.indptr.back());
    csr.data.resize(csr.indptr.back());
    for (size_t i = 0, at = 0; i < rows.size(); ++i) {
      if (i + kAhead < rows.size()) prefetch_near(rows[i + kAhead].data());
      for (const Cell& cell : rows[i]) csr.indices[at] = cell.label, csr.data[at++] = cell.count;
    }
    return csr;
  }
};

// Counts on their way into a store: `add` them to each shard once, and then `finish`.
class Addition {
 public:
  Addition(TokenCounts& store, std::string_view words, Starts starts, Ids classes,
           In<double> counts, std::optional<In<double>> rows, double fewest)
      : store_(store),
        list_(words),
        starts_(starts),
        classes_(classes),
        counts_(counts),
        rows_(rows),
        fewest_(fewest) {
    require(!rows || int64_t(rows->size()) == list_.size(), "each word needs its rows");
    require(require_runs(starts, classes.size()) == list_.size() && counts.size() == classes.size(),
            "counts do not fit their words");
  }

  void add(int first, int end) {
    TokenCounts::require_shards(first, end);
    Shard* shards = store_.shards_;
    std::vector<Word> own(list_.size() + 1);
    int64_t size = 0;
    for (int64_t i = 0; i < list_.size(); ++i) {
      const int s = shard_of(list_.hashes[i]);
      own[size] = {int32_t(i), 0, uint8_t(s)};
      size += (s >= first) & (s < end) & (starts_(i) < starts_(i + 1));
    }
    own.resize(size);
    for (int s = first; s < end && size > kMany; ++s) make_room(shards[s]);
    for (int64_t k = 0; k < size; ++k) {
      if (k + 16 < size) store_.prefetch_word(list_.hashes[own[k + 16].at]);
      Word& word = own[k];
      Vocabulary& vocabulary = shards[word.shard].vocabulary;
      const int32_t before = vocabulary.size;
      word.id = vocabulary.add(list_.hashes[word.at], list_[word.at]);
      word.is_new = word.id == before;
    }
    for (int s = first; s < end; ++s) shards[s].rows.resize(shards[s].vocabulary.size);
    const auto row = [&](int64_t k) -> Shard::Row& { return shards[own[k].shard].rows[own[k].id]; };
    for (int64_t k = 0; k < size; ++k) {
      if (k + 16 < size) prefetch_near(&row(k + 16));
      if (k + 8 < size) prefetch_near(shards[own[k + 8].shard].cells.data() + row(k + 8).start);
      const int64_t at = starts_(own[k].at);
      own[k].change = shards[own[k].shard].add(row(k), &classes_(at), &counts_(at),
                                               starts_(own[k].at + 1) - at);
    }
    if (rows_) sight(own, first, end);
    added_[first] = std::move(own);
  }

  // Returns per word 1 where it gained its first count, -1 where it lost its last, else 0.
  std::vector<int8_t> finish() {
    std::vector<int8_t> changes(list_.size()), arrivals(list_.size(), -1);
    for (std::vector<Word>& words : added_)
      for (const Word& word : std::exchange(words, {}))
        changes[word.at] = word.change, arrivals[word.at] = word.shard | -int(!word.is_new);
    size_t size = 0;
    for (int8_t shard : arrivals) arrivals[size] = shard, size += shard >= 0;
    store_.arrivals_.insert(store_.arrivals_.end(), arrivals.begin(), arrivals.begin() + size);
    return changes;
  }

 private:
  struct Word {
    int32_t at, id;
    uint8_t shard;
    bool is_new = false;
    int8_t change = 0;
  };
  static constexpr int64_t kMany = 1024;
  TokenCounts& store_;
  WordList list_;
  Starts starts_;
  Ids classes_;
  In<double> counts_;
  std::optional<In<double>> rows_;
  double fewest_;
  std::vector<Word> added_[kShards];

  void sight(const std::vector<Word>& own, int first, int end) const {
    Shard* shards = store_.shards_;
    for (int s = first; s < end; ++s) shards[s].sightings.resize(shards[s].vocabulary.size);
    for (size_t k = 0; k < own.size(); ++k) {
      if (k + 16 < own.size()) prefetch_near(&shards[own[k + 16].shard].sightings[own[k + 16].id]);
      const Word& word = own[k];
      shards[word.shard].sight(word.id, list_[word.at], word.is_new, (*rows_)(word.at), fewest_);
    }
  }

  // Spares it growing a step at a time.
  void make_room(Shard& shard) const {
    shard.vocabulary.reserve(list_.size() / kShards);
    const size_t about = shard.cells.size() + 2 * classes_.size() / kShards;
    if (about > shard.cells.capacity()) shard.cells.reserve(2 * about);
  }
};

// Counts the tokens of documents by class.
inline Csr count_tokens(const Documents& documents, const Ids& labels, const In<double>& weights) {
  Csr csr;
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

}  // namespace tokens
