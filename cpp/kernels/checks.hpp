// Checks of indices that come from data or a model file, made before a loop trusts them.
#pragma once

#include <algorithm>
#include <limits>

#include "spans.hpp"

template <class Array>
void require_indices(const Array& indices, int64_t limit) {
  const auto* index = indices.data();
  using Index = std::remove_cvref_t<decltype(*index)>;
  const Index last = std::min<int64_t>(limit - 1, std::numeric_limits<Index>::max());
  Index outside = 0;
  for (size_t i = 0, n = indices.size(); i < n; ++i) outside |= (index[i] < 0) | (index[i] > last);
  require(!outside, "an index is out of range");
}

// `starts` must cut `total` items into consecutive runs. Returns the number of runs.
inline int64_t require_runs(const In<int64_t>& starts, size_t total) {
  const int64_t *first = starts.data(), *end = first + starts.size();
  require(first != end && *first == 0 && end[-1] == int64_t(total) && std::is_sorted(first, end),
          "run starts do not fit their items");
  return starts.size() - 1;
}

// Every row needs a class below `classes` and a weight.
inline void require_labels(const In<int32_t>& labels, const In<double>& weights, size_t rows,
                           int64_t classes) {
  require(labels.size() == rows && weights.size() == rows, "labels do not fit the rows");
  require_indices(labels, classes);
}
