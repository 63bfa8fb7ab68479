// What dense and sparse loops agree on about a numeric cell.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "platform.hpp"

BEGIN_LOOPS

// What a loop met on its way. Python decides which of these is an error.
constexpr int kNegative = 1, kInfinite = 2, kMissing = 4, kBeyond = 8, kRepeated = 16;

inline bool is_finite(double x) { return std::abs(x) < INFINITY; }

// Which of kNegative, kInfinite and kMissing occur among `count` values.
inline int flaws(const double* values, int64_t count) {
  // Bit tests are several times quicker than comparisons, and settle it where all is finite.
  constexpr uint64_t kSign = uint64_t(1) << 63, kExponentStep = uint64_t(1) << 52;
  uint64_t negative = 0, not_finite = 0;
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t bits = std::bit_cast<uint64_t>(values[i]);
    negative |= bits & (bits - 1);  // Keeps the sign of all but -0.
    not_finite |= (bits & ~kSign) + kExponentStep;
  }
  if (!(not_finite & kSign)) return negative & kSign ? kNegative : 0;
  int64_t found = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double x = values[i];
    found |= (x < 0 ? kNegative : 0) | (std::abs(x) == INFINITY ? kInfinite : 0) |
             (x != x ? kMissing : 0);
  }
  return found;
}

// Updates a weight, an origin, and sums of distances and squares, which lie `step` apart. The
// origin is the first value, so a constant column has exactly no variance.
inline void add_moment(double* state, int64_t step, double x, double weight) {
  const double origin = state[0] == 0 && is_finite(x) ? x : state[step];
  const double distance = is_finite(x) ? x - origin : 0;
  state[0] += is_finite(x) ? weight : 0;
  state[step] = origin;
  state[2 * step] += weight * distance;
  state[3 * step] += weight * distance * distance;
}

END_LOOPS
