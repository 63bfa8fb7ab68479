// From scores to probabilities, and the loss that tuning minimises.
#include <nanobind/stl/vector.h>

#include <bit>
#include <cmath>

#include "checks.hpp"

namespace {

// e^x for x <= 0, to a few units in the last place. Unlike std::exp, a loop over it vectorises.
template <int Degree>
inline double exp_below_zero(double x) {
  constexpr double kRound = 0x1.8p52, kLeast = -708;
  const double clipped = x > kLeast ? x : kLeast;
  const double rounded = clipped * 1.4426950408889634 + kRound, twos = rounded - kRound;
  const double rest = clipped - twos * 6.93147180369123816490e-01 - twos * 1.90821492927058770e-10;
  double series = 1;
#pragma GCC unroll 16
  for (int k = Degree; k > 0; --k) series = 1 + series * (rest * (1.0 / k));
  const double power = std::bit_cast<double>((std::bit_cast<uint64_t>(rounded) + 1023) << 52);
  return x > kLeast ? series * power : 0;
}

template <int64_t Fixed>
inline void normalise_rows(double* scores, int64_t rows, int64_t any, const double* fallback,
                           bool logarithms, double* __restrict powers, int64_t step) {
  const int64_t classes = Fixed ? Fixed : any;
  for (int64_t first = 0; first < rows; first += step) {
    const int64_t height = std::min(step, rows - first);
    double* tile = scores + first * classes;
    for (double* row = tile; row < tile + height * classes; row += classes) {
      double best = -INFINITY;
      for (int64_t c = 0; c < classes; ++c) best = row[c] > best ? row[c] : best;
      if (!(std::abs(best) < INFINITY)) {
        std::copy_n(fallback, classes, row);
        best = *std::max_element(row, row + classes);
      }
      for (int64_t c = 0; c < classes; ++c) row[c] = row[c] == row[c] ? row[c] - best : -INFINITY;
    }
    for (int64_t i = 0; i < height * classes; ++i) powers[i] = exp_below_zero<13>(tile[i]);
    for (int64_t i = 0; i < height * classes; i += classes) {
      double total = 0;
      for (int64_t c = 0; c < classes; ++c) total += powers[i + c];
      const double factor = logarithms ? std::log(total) : 1 / total;
      for (int64_t c = 0; c < classes; ++c)
        tile[i + c] = logarithms ? tile[i + c] - factor : powers[i + c] * factor;
    }
  }
}

VECTORISED void normalise(double* scores, int64_t rows, int64_t classes, const double* fallback,
                          bool logarithms, double* powers, int64_t step) {
  if (classes == 2) return normalise_rows<2>(scores, rows, 2, fallback, logarithms, powers, step);
  normalise_rows<0>(scores, rows, classes, fallback, logarithms, powers, step);
}

constexpr int64_t kRows = 512;

struct Fit {
  std::vector<const float*> evidence;  // Per term, classes by rows.
  const double *weights, *offsets, *importance;
  const int32_t* labels;
  int64_t classes, rows;
  float* residuals;
  double* gradient;  // Terms, then classes.
};

inline float dot(const float* a, const float* b, int64_t count) {
  float lanes[32] = {}, total = 0;
  int64_t i = 0;
  for (; i + 32 <= count; i += 32)
    for (int k = 0; k < 32; ++k) lanes[k] += a[i + k] * b[i + k];
  for (int k = 0; k < count - i; ++k) lanes[k] += a[i + k] * b[i + k];
  for (int k = 0; k < 16; ++k) lanes[k] += lanes[k + 16];
  for (int k = 0; k < 8; ++k) lanes[k] += lanes[k + 8];
  for (int k = 0; k < 8; ++k) total += lanes[k];
  return total;
}

VECTORISED double log_loss(const Fit& fit, int64_t first, int64_t end) {
  const int64_t terms = fit.evidence.size();
  double loss = 0;
  for (int64_t row = first; row < end; row += kRows) {
    const int64_t height = std::min(kRows, end - row);
    float best[kRows], total[kRows] = {};
    std::fill_n(best, kRows, -INFINITY);
    const auto scores = [&](int64_t c) { return fit.residuals + c * fit.rows + row; };
    for (int64_t c = 0; c < fit.classes; ++c) {
      float* __restrict score = scores(c);
      std::fill_n(score, height, fit.offsets[c]);
      for (int64_t t = 0; t < terms; ++t) {
        const float weight = fit.weights[t], *evidence = fit.evidence[t] + c * fit.rows + row;
        if (weight != 0)
          for (int64_t i = 0; i < height; ++i) score[i] += weight * evidence[i];
      }
      for (int64_t i = 0; i < height; ++i) best[i] = std::max(best[i], score[i]);
    }
    for (int64_t i = 0; i < height; ++i)
      loss += fit.importance[row + i] * (best[i] - scores(fit.labels[row + i])[i]);
    for (int64_t c = 0; c < fit.classes; ++c) {
      float* __restrict score = scores(c);
      for (int64_t i = 0; i < height; ++i)  // The floor avoids slow subnormal floats.
        total[i] += score[i] = exp_below_zero<7>(std::max(score[i] - best[i], -40.0f));
    }
    for (int64_t i = 0; i < height; ++i) loss += fit.importance[row + i] * std::log(total[i]);
    for (int64_t c = 0; c < fit.classes; ++c) {
      float* __restrict residual = scores(c);
      for (int64_t i = 0; i < height; ++i)
        residual[i] =
            (residual[i] / total[i] - (fit.labels[row + i] == c)) * float(fit.importance[row + i]);
      for (int64_t i = 0; i < height; ++i) fit.gradient[terms + c] += residual[i];
      for (int64_t t = 0; t < terms; ++t)
        fit.gradient[t] += dot(residual, fit.evidence[t] + c * fit.rows + row, height);
    }
  }
  return loss;
}

// Held-out evidence and its labels, checked once for the many steps of an optimiser.
struct Evidence {
  std::vector<In<float, 2>> terms;
  In<int32_t> labels;
  In<double> importance;
  Out<float, 2> residuals;

  Evidence(std::vector<In<float, 2>> terms, In<int32_t> labels, In<double> importance,
           Out<float, 2> residuals)
      : terms(terms), labels(labels), importance(importance), residuals(residuals) {
    require_labels(labels, importance, residuals.shape(1), residuals.shape(0));
    for (const auto& term : terms) require(term.size() == residuals.size(), "terms differ in size");
  }

  double loss(const In<double>& point, int64_t first, int64_t end, const Out<double>& gradient) {
    const int64_t classes = residuals.shape(0), rows = residuals.shape(1);
    require(point.size() == terms.size() + classes && gradient.size() == point.size() &&
                0 <= first && end <= rows,
            "the point or the rows do not fit");
    Fit fit{{},
            point.data(),
            point.data() + terms.size(),
            importance.data(),
            labels.data(),
            classes,
            rows,
            residuals.data(),
            gradient.data()};
    for (const auto& term : terms) fit.evidence.push_back(term.data());
    return log_loss(fit, first, end);
  }
};

}  // namespace

void bind_scores(nb::module_& module) {
  module.def(
      "normalise",
      [](const Out<double, 2>& scores, const In<double>& fallback, bool logarithms) {
        const int64_t rows = scores.shape(0), classes = scores.shape(1);
        require(classes > 0 && int64_t(fallback.size()) == classes, "the fallback does not fit");
        const int64_t step = std::min(rows, 1 + 1024 / classes);
        std::vector<double> powers(step * classes);
        normalise(scores.data(), rows, classes, fallback.data(), logarithms, powers.data(), step);
      },
      WithoutGil());
  nb::class_<Evidence>(module, "Evidence")
      .def(nb::init<std::vector<In<float, 2>>, In<int32_t>, In<double>, Out<float, 2>>())
      .def("loss", &Evidence::loss, WithoutGil());
}
