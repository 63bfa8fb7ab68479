// Everything that depends on the compiler or the processor. It needs GCC 11 or Clang 14, or later.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

#if defined(__x86_64__) && !defined(DECIBAN_ONE_TARGET)
#include <cpuid.h>
#define SEVERAL_TARGETS
#endif

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define PRAGMA(text) _Pragma(#text)
#define ALWAYS_INLINE [[gnu::always_inline]]
#define NEVER_INLINE [[gnu::noinline]]
#define PACKED __attribute__((packed, aligned(4)))

// ACROSS_LANES marks a short loop that is to become one vector, and so must not be unrolled first.
#ifdef __clang__
#define UNROLL(times) PRAGMA(clang loop unroll_count(times))
#define UNROLL_FULLY PRAGMA(clang loop unroll(full))
#define INDEPENDENT_STEPS PRAGMA(clang loop vectorize(assume_safety))
#define ACROSS_LANES PRAGMA(clang loop vectorize(assume_safety) unroll(disable))
// Clang flattens only one level, and what it does not inline stays on the narrowest vectors.
#define BEGIN_LOOPS \
  PRAGMA(clang attribute push(__attribute__((always_inline)), apply_to = function))
#define END_LOOPS PRAGMA(clang attribute pop)
#pragma clang diagnostic ignored "-Wpass-failed"
#pragma clang diagnostic ignored "-Wpsabi"
#else
#define UNROLL(times) PRAGMA(GCC unroll times)
#define UNROLL_FULLY PRAGMA(GCC unroll 16)
#define INDEPENDENT_STEPS PRAGMA(GCC ivdep)
#define ACROSS_LANES PRAGMA(GCC unroll 1)
#define BEGIN_LOOPS
#define END_LOOPS
#endif

typedef double Two __attribute__((vector_size(16)));
typedef double Four __attribute__((vector_size(32)));
typedef double Eight __attribute__((vector_size(64)));
typedef float FourFloats __attribute__((vector_size(16)));
typedef float EightFloats __attribute__((vector_size(32)));
typedef float UnalignedFloats __attribute__((vector_size(16), aligned(4)));
typedef uint8_t SixteenBytes __attribute__((vector_size(16)));
typedef __uint128_t DoubleWord;

// Into the second-level cache, which can wait for many more lines at once than the first.
// GCC drops a call to a function that only prefetches, so every such function is forced inline.
ALWAYS_INLINE inline void prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }
ALWAYS_INLINE inline void prefetch_near(const void* address) { __builtin_prefetch(address); }

// A bit for each byte of a comparison's result.
template <class Flags>
inline uint64_t bits_of(Flags flags) {
#ifdef __SSE2__
  return uint32_t(_mm_movemask_epi8(__m128i(flags)));
#else
  uint64_t half[2];
  std::memcpy(half, &flags, 16);
  const auto gathered = [](uint64_t x) {
    return (x & 0x8080808080808080) * 0x0002040810204081 >> 56;
  };
  return gathered(half[0]) | gathered(half[1]) << 8;
#endif
}

// The doubles in the processor's widest vector that the system also saves.
inline const int kWidestLanes = [] {
#ifdef SEVERAL_TARGETS
  unsigned a, b, c, d, saved;
  const auto has = [](unsigned flags, unsigned wanted) { return (flags & wanted) == wanted; };
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return 2;
  __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (!has(saved, 0x6) || !__get_cpuid_count(7, 0, &a, &b, &c, &d)) return 2;
  if (!has(b, bit_AVX2 | bit_BMI | bit_BMI2)) return 2;
  const unsigned wide = bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL;
  return has(saved, 0xE6) && has(b, wide) ? 8 : 4;
#else
  return 2;
#endif
}();

// `vectorised<loop>(...)` calls the copy of a hot loop that was compiled for the widest vectors.
template <auto Loop>
struct Copies;

template <class Result, class... Arguments, Result (*Loop)(Arguments...)>
struct Copies<Loop> {
#ifdef SEVERAL_TARGETS
  [[gnu::flatten, gnu::noinline,
    gnu::target("avx2,fma,bmi,bmi2,avx512f,avx512bw,avx512cd,avx512dq,avx512vl")]] static Result
  eight(Arguments... arguments) {
    return Loop(arguments...);
  }

  [[gnu::flatten, gnu::noinline, gnu::target("avx2,fma,bmi,bmi2")]] static Result four(
      Arguments... arguments) {
    return Loop(arguments...);
  }
#endif

  [[gnu::noinline]] static Result two(Arguments... arguments) { return Loop(arguments...); }

  static Result widest(Arguments... arguments) {
#ifdef SEVERAL_TARGETS
    if (kWidestLanes == 8) return eight(arguments...);
    if (kWidestLanes == 4) return four(arguments...);
#endif
    return two(arguments...);
  }
};

template <auto Loop>
constexpr auto vectorised = Copies<Loop>::widest;

// False unless all of `text` is a number.
inline bool parse_double(std::string_view text, double& value) {
#ifdef __cpp_lib_to_chars
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc::result_out_of_range)
    return error == std::errc() && end == text.data() + text.size();
#endif
  // strtod rounds what is out of range to zero or infinity, and Apple's library has no from_chars.
  // It takes the locale's decimal mark, so it is given none: 1.5e-3 becomes 15e-4.
  const auto among = [](std::string_view part, const char* signs) {
    return part.find_first_not_of(signs) == part.npos;
  };
  std::string copy(text);
  if (const size_t point = text.find('.'); point != text.npos) {
    const size_t end = std::min(text.find_first_of("eE"), text.size());
    if (end < point || !among(text.substr(point + 1, end - point - 1), "0123456789")) return false;
    const std::string power(end < text.size() ? text.substr(end + 1) : "0");
    char* rest = nullptr;
    const long long far = 1LL << 60, given = std::strtoll(power.c_str(), &rest, 10);
    if (power.empty() || *rest || !among(text, "0123456789+-.eE")) return false;
    const long long shifted = std::clamp(given, -far, far) - (long long)(end - point - 1);
    copy = copy.erase(end).erase(point, 1) + 'e' + std::to_string(shifted);
  }
  if (copy.empty() || !among(copy, "0123456789+-eEaAfFiInNtTyY")) return false;
  char* stop = nullptr;
  value = std::strtod(copy.c_str(), &stop);
  return stop == copy.c_str() + copy.size();
}
