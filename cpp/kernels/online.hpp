// Slopes that learn from one row's residuals at a time (AdaGrad: Duchi, Hazan and Singer 2011).
#pragma once

#include <cmath>

#include "checks.hpp"

BEGIN_LOOPS

namespace online {

// Sparse rows, each with the scores that the slopes add to.
struct Rows {
  In<int64_t> starts;
  In<int32_t> ids;
  In<float> values;
  In<float, 2> scores;
  In<int32_t> labels;
  In<double> weights;

  Rows(In<int64_t> starts, In<int32_t> ids, In<float> values, In<float, 2> scores,
       In<int32_t> labels, In<double> weights)
      : starts(starts), ids(ids), values(values), scores(scores), labels(labels), weights(weights) {
    require(
        require_runs(starts, ids.size()) == int64_t(scores.shape(0)) && values.size() == ids.size(),
        "the rows do not fit their scores");
    require_labels(labels, weights, scores.shape(0), scores.shape(1));
  }
};

struct Pass {
  int64_t first, end;
  float rate, least;
  float *slopes, *squares, *scores;
};

inline void run(const Rows& rows, const Pass pass, float* __restrict odds) {
  const int64_t classes = rows.scores.shape(1);
  for (int64_t i = pass.first; i < pass.end; ++i) {
    const int64_t first = rows.starts(i), end = rows.starts(i + 1);
    std::copy_n(&rows.scores(i, 0), classes, odds);
    for (int64_t k = first; k < end; ++k) {
      const float value = rows.values(k), *slope = pass.slopes + rows.ids(k) * classes;
      for (int64_t c = 0; c < classes; ++c) odds[c] += value * slope[c];
    }
    std::copy_n(odds, classes, pass.scores + i * classes);
    if (pass.rate == 0) continue;
    const float best = *std::max_element(odds, odds + classes);
    float total = 0;
    for (int64_t c = 0; c < classes; ++c) total += odds[c] = std::exp(odds[c] - best);
    for (int64_t c = 0; c < classes; ++c) {
      const float residual = (c == rows.labels(i)) - odds[c] / total;
      for (int64_t k = first; std::abs(residual) > pass.least && k < end; ++k) {
        const int64_t at = rows.ids(k) * classes + c;
        const float pull = rows.values(k) * residual * rows.weights(i);
        pass.slopes[at] += pass.rate * pull / std::sqrt(pass.squares[at] += pull * pull);
      }
    }
  }
}

// Writes each of some rows' scores, and then learns from its residuals that are over `least`.
inline void learn(const Rows& rows, int64_t first, int64_t end, float rate, float least,
                  const Out<float, 2>& slopes, const Out<float, 2>& squares,
                  const Out<float, 2>& scores) {
  require(0 <= first && end <= int64_t(scores.shape(0)) && scores.extents == rows.scores.extents &&
              slopes.extents == squares.extents && slopes.shape(1) == scores.shape(1),
          "the slopes do not fit the rows");
  require_indices(rows.ids, slopes.shape(0));
  std::vector<float> odds(scores.shape(1));
  vectorised<run>(rows, {first, end, rate, least, slopes.data(), squares.data(), scores.data()},
                  odds.data());
}

}  // namespace online

END_LOOPS
