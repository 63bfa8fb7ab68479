// Vectors of doubles, and the sum of chosen rows of a table, which is how lookups are scored.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

typedef double Two __attribute__((vector_size(16)));
typedef double Four __attribute__((vector_size(32)));
typedef double Eight __attribute__((vector_size(64)));

template <class Vector>
constexpr int64_t kLanesOf = sizeof(Vector) / sizeof(double);

// Into the second-level cache, which can wait for many more lines at once than the first.
// GCC drops a call to a function that only prefetches, so every such function is forced inline.
[[gnu::always_inline]] inline void prefetch(const void* address) {
  __builtin_prefetch(address, 0, 2);
}

// A vector wider than the processor's is kept in memory, which is far slower than a narrow one.
inline bool has_eight_lanes() {
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
  return __builtin_cpu_supports("x86-64-v4");
#else
  return false;
#endif
}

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
#pragma GCC unroll 8
    for (int v = 0; v < Count; ++v) load(totals_[v], scores + place(v));
  }

  [[gnu::always_inline]] static void prefetch_row(const double* row) {
#pragma GCC unroll 4
    for (int64_t k = 0; k < Count * kLanesOf<Vector>; k += 8) prefetch(row + k);
    if (Count > 1) prefetch(row + Count * kLanesOf<Vector> - 1);
  }

  void add(const double* row, double times) {
#pragma GCC unroll 8
    for (int v = 0; v < Count; ++v) {
      Vector part;
      load(part, row + place(v));
      totals_[v] += part * times;
    }
  }

  void save(double* scores) const {
#pragma GCC unroll 8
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
