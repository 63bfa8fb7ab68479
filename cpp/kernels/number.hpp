// Decimal text to a double, for the readers of files.
#pragma once

#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

// Most cells are short whole numbers, which need no rounding.
inline bool read_whole(std::string_view text, double& value) {
  uint64_t whole = 0;
  size_t digits = 0;
  for (; digits < text.size() && digits < 15 && unsigned(text[digits] - '0') < 10; ++digits)
    whole = whole * 10 + unsigned(text[digits] - '0');
  value = double(whole);
  return digits > 0 && digits == text.size();
}

// False unless all of `text` is a number.
inline bool read_number(std::string_view text, double& value) {
  if (read_whole(text, value)) return true;
  if (text.empty()) return false;
  if (text.size() > 1 && text[0] == '+' && text[1] != '-') text.remove_prefix(1);
#ifdef __cpp_lib_to_chars
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc::result_out_of_range)
    return error == std::errc() && end == text.data() + text.size();
#endif
  // strtod rounds what is out of range to zero or infinity, and Apple's library has no from_chars.
  std::string copy(text);
  char* stop = nullptr;
  value = std::strtod(copy.c_str(), &stop);
  return stop == copy.c_str() + copy.size() && copy.find_first_of("xX") == copy.npos;
}
