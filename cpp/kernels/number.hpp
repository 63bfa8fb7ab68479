// Decimal text to a double, for the readers of files.
#pragma once

#include "platform.hpp"

// Most cells have at most 15 digits and no exponent. Those digits and their power of ten are both
// exact, so one division rounds correctly (Clinger 1990). With `mark` 0 there is no fraction.
inline bool read_short(std::string_view text, char mark, double& value) {
  static constexpr double powers[] = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                      1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
  if (text.empty() || text.size() > 15) return false;
  const size_t sign = text[0] == '-', size = text.size();
  size_t point = size;
  int64_t digits = 0;
  for (size_t at = sign; at < size; ++at) {
    if (unsigned(text[at] - '0') < 10)
      digits = digits * 10 + (text[at] - '0');
    else if (mark && text[at] == mark && point == size)
      point = at;
    else
      return false;
  }
  value = point < size ? double(digits) / powers[size - point - 1] : double(digits);
  value *= 1 - 2 * int(sign);
  return size > sign + (point < size);
}

// False unless all of `text` is a number.
inline bool read_number(std::string_view text, double& value) {
  if (read_short(text, '.', value)) return true;
  if (text.empty()) return false;
  if (text.size() > 1 && text[0] == '+' && text[1] != '-') text.remove_prefix(1);
  return parse_double(text, value);
}
