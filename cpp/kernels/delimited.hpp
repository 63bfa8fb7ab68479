// Delimited text: where whole rows end, and which cells are bare numbers. Arrow does the parsing.
#pragma once

#include <algorithm>
#include <cmath>
#include <tuple>

#include "number.hpp"
#include "spans.hpp"
#include "strings.hpp"

constexpr size_t none = std::string_view::npos;

inline bool opens_cell(std::string_view text, size_t quote, char mark, bool spaced) {
  while (spaced && quote && text[quote - 1] == ' ' && mark != ' ') --quote;
  return !quote || text[quote - 1] == mark || text[quote - 1] == '\n';
}

inline bool ends_cell(std::string_view text, size_t quote, char mark) {
  size_t next = mark == ' ' ? quote + 1 : text.find_first_not_of(' ', quote + 1);
  return next >= text.size() || text[next] == mark || text[next] == '\n' || text[next] == '\r';
}

inline size_t closing_quote(std::string_view text, size_t opening, char escape) {
  const char quote = text[opening], stops[] = {quote, escape};
  const auto next = [&](size_t from) {
    return escape ? text.find_first_of(stops, from, 2) : text.find(quote, from);
  };
  size_t at = next(opening + 1);
  while (at != none && (text[at] != quote || (at + 1 < text.size() && text[at + 1] == quote)))
    at = next(at + 2);
  return at;
}

inline bool has_quoted_cell(In<uint8_t> data, uint8_t mark, uint8_t sign, bool spaced) {
  const std::string_view text(reinterpret_cast<const char*>(data.data()), data.size());
  for (size_t at = text.find(char(sign)); at != none; at = text.find(char(sign), at + 1))
    if (opens_cell(text, at, char(mark), spaced)) return true;
  return false;
}

// The bytes, rows and lines of up to `most` whole rows, the line on which a quoted cell starts that
// goes on after its closing quote or else -1, and how many cells are quoted. 0 is no character.
inline std::tuple<size_t, int64_t, int64_t, int64_t, int64_t> whole_rows(
    In<uint8_t> data, uint8_t mark, uint8_t sign, uint8_t escape, bool spaced, int64_t most) {
  const std::string_view text(reinterpret_cast<const char*>(data.data()), data.size());
  size_t size = 0, quote = sign ? text.find(char(sign)) : none, end = text.find('\n');
  int64_t rows = 0, lines = 0, inner = 0, quoted = 0;
  while (rows < most && end != none) {
    if (quote > end) {
      size = end + 1, lines += inner + 1, inner = 0, ++rows;
      end = text.find('\n', size);
      continue;
    }
    size_t last = quote;
    if (opens_cell(text, quote, char(mark), spaced)) {
      if (++quoted; (last = closing_quote(text, quote, char(escape))) == none) break;
      if (!ends_cell(text, last, char(mark))) return {size, rows, lines, lines + inner, quoted};
      for (; end < last; end = text.find('\n', end + 1)) ++inner;
    }
    quote = text.find(char(sign), last + 1);
  }
  return {size, rows, lines, -1, quoted};
}

// With `mark` 0 only whole numbers are read. Words such as "inf" are left to Python.
inline bool read_bare(std::string_view text, char mark, double& value) {
  if (read_short(text, mark, value)) return true;
  char copy[40];
  if (text.empty() || text.size() > sizeof copy) return false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const bool bare = unsigned(c - '0') < 10 || c == '-' || c == '+' || c == 'e' || c == 'E';
    if (!bare && (c != mark || !mark)) return false;
    copy[i] = bare ? c : '.';
  }
  return read_number({copy, text.size()}, value);
}

// Writes NaN for cells that are null or no bare number, and returns how many are the latter.
inline int64_t plain_numbers(const Strings& cells, uint8_t mark, Out<double> out) {
  require(int64_t(out.size()) == cells.size, "each cell needs a place");
  double* values = out.data();
  std::fill_n(values, out.size(), NAN);
  int64_t others = 0;
  cells.each([&](int64_t row, std::string_view text, const char*) {
    double value;
    if (read_bare(text, char(mark), value))
      values[row] = value;
    else
      ++others;
  });
  return others;
}
