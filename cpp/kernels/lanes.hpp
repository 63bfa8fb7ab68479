// Vectors of doubles, and the sum of chosen rows of a table, which is how lookups are scored.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "platform.hpp"

BEGIN_LOOPS

template <class Vector>
constexpr int64_t kLanesOf = sizeof(Vector) / sizeof(double);

template <class Vector>
inline void load(Vector& vector, const void* from) {
  std::memcpy(&vector, from, sizeof vector);
}

template <class Vector>
inline void store(const Vector& vector, void* to) {
  std::memcpy(to, &vector, sizeof vector);
}

// The totals of `classes` neighbouring classes, held in registers. The last vector overlaps the
// one before it, so tables need no padding.
template <class Vector, int Count>
class Totals {
 public:
  Totals(const double* scores, int64_t classes) : last_(classes - kLanesOf<Vector>) {
    UNROLL_FULLY
    for (int v = 0; v < Count; ++v) load(totals_[v], scores + place(v));
  }

  ALWAYS_INLINE static void prefetch_row(const double* row) {
    UNROLL_FULLY
    for (int64_t k = 0; k < Count * kLanesOf<Vector>; k += 8) prefetch(row + k);
    if (Count > 1) prefetch(row + Count * kLanesOf<Vector> - 1);
  }

  void add(const double* row, double times) {
    UNROLL_FULLY
    for (int v = 0; v < Count; ++v) {
      Vector part;
      load(part, row + place(v));
      totals_[v] += part * times;
    }
  }

  void save(double* scores) const {
    UNROLL_FULLY
    for (int v = 0; v < Count; ++v) store(totals_[v], scores + place(v));
  }

 private:
  int64_t place(int v) const { return v + 1 < Count ? v * kLanesOf<Vector> : last_; }

  Vector totals_[Count];
  int64_t last_;
};

constexpr int64_t kLongestRun = 24;

// Calls work.operator()<Totals<…>>(first, count) for runs of classes that fit the registers.
template <class Work>
inline void for_runs_of_classes(int64_t classes, Work work) {
  const int64_t runs = (classes + kLongestRun - 1) / kLongestRun;
  for (int64_t run = 0; run < runs; ++run) {
    const int64_t first = classes * run / runs, count = classes * (run + 1) / runs - first;
    const auto fits = [&]<class Vector, int Count>() {
      if (count > kLanesOf<Vector> * Count) return false;
      work.template operator()<Totals<Vector, Count>>(first, count);
      return true;
    };
    fits.template operator()<double, 1>() || fits.template operator()<Two, 1>() ||
        (count == 3 && fits.template operator()<Two, 2>()) || fits.template operator()<Four, 1>() ||
        fits.template operator()<Four, 2>() || fits.template operator()<Four, 3>() ||
        fits.template operator()<Four, 4>() || fits.template operator()<Four, 5>() ||
        fits.template operator()<Four, 6>();
  }
}

END_LOOPS
