// ARFF: the tokens of a line, as Weka splits them, and the data section as columns.
#pragma once

#include <array>
#include <cmath>
#include <string>
#include <string_view>

#include "number.hpp"
#include "spans.hpp"

namespace arff {

enum class Token { end, word, quoted, open, close };

// What is wrong with a line. Python words the message.
struct Fault {
  const char* kind;
  size_t column = 0;
  std::string token;
};

constexpr auto in_word = [] {
  std::array<bool, 256> table{};
  for (int byte = ' ' + 1; byte < 256; ++byte) table[byte] = true;
  for (int byte : {',', '%', '\'', '"', '{', '}'}) table[byte] = false;
  return table;
}();

class Tokens {
 public:
  std::string_view text;  // Of the latest token, until the next one is read.

  void start(std::string_view line) { at = line.data(), stop = at + line.size(); }

  Token next() {
    while (at < stop && (*at == ',' || uint8_t(*at) <= ' ')) ++at;
    text = {};
    if (at == stop || *at == '%') return Token::end;
    const char *first = at, *last = at + 1;
    if (*first == '\'' || *first == '"') return unquote();
    if (in_word[uint8_t(*first)])
      while (last < stop && in_word[uint8_t(*last)]) ++last;
    at = last, text = {first, size_t(last - first)};
    return *first == '{' ? Token::open : *first == '}' ? Token::close : Token::word;
  }

 private:
  const char *at = nullptr, *stop = nullptr;
  std::string scratch;

  Token unquote() {
    const char quote = *at++;
    scratch.clear();
    for (;;) {
      const char* run = at;
      while (at < stop && *at != quote && *at != '\\') ++at;
      scratch.append(run, at);
      if (at == stop) throw Fault{"quote"};
      if (*at++ == quote) break;
      if (at < stop) unescape();
    }
    text = scratch;
    return Token::quoted;
  }

  // As in Java's StreamTokenizer: a letter, up to three octal digits, or the character itself.
  void unescape() {
    auto octal = [&] { return at < stop && *at >= '0' && *at <= '7'; };
    if (!octal()) {
      size_t letter = std::string_view("abfnrtv").find(*at);
      scratch += letter == std::string_view::npos ? *at : "\a\b\f\n\r\t\v"[letter];
      ++at;
      return;
    }
    int code = 0;
    for (int left = *at <= '3' ? 3 : 2; left && octal(); --left) code = code * 8 + (*at++ - '0');
    if (code >= 0x80) scratch += char(0xC0 | code >> 6);
    scratch += char(code < 0x80 ? code : 0x80 | (code & 0x3F));
  }
};

// The declared values of a nominal attribute, in an open-addressed table.
class Nominal {
 public:
  explicit Nominal(std::vector<std::string> declared) : values(std::move(declared)) {
    size_t size = 1;
    while (size <= 4 * values.size()) size *= 2;
    slots.assign(size, -1);
    for (size_t code = 0; code < values.size(); ++code) slots[slot(values[code])] = int32_t(code);
  }
  int32_t find(std::string_view value) const { return slots[slot(value)]; }
  bool empty() const { return values.empty(); }

 private:
  std::vector<std::string> values;
  std::vector<int32_t> slots;

  size_t slot(std::string_view value) const {
    size_t mask = slots.size() - 1, at = std::hash<std::string_view>()(value) & mask;
    while (slots[at] >= 0 && values[slots[at]] != value) at = (at + 1) & mask;
    return at;
  }
};

struct Column {
  std::vector<double> numbers;
  std::vector<int32_t> codes;  // -1 where missing; for a string, 0 otherwise.
  std::vector<int64_t> offsets{0};
  std::vector<uint8_t> bytes;
};

struct Rows {
  std::vector<Column> columns;
  std::vector<double> weights;
  std::vector<int64_t> lines;
  Column sparse;  // The numbers other than 0 of the attributes `z`, row by row. Codes are indices.
};

class ArffParser {
 public:
  // A letter for each attribute: n for a number, z for one that stays sparse, c for a nominal,
  // s for a string, - to skip it.
  ArffParser(std::string letters, std::vector<std::vector<std::string>> declared)
      : types(std::move(letters)) {
    require(types.size() == declared.size(), "each attribute needs a list of values");
    for (auto& values : declared) nominals.emplace_back(std::move(values));
    for (size_t i = 0; i < types.size(); ++i) {
      places.push_back(dense.size());
      if (types[i] != 'z') dense.push_back(i);
    }
  }

  // Throws a Fault, with `line` at the line that has it.
  Rows parse(std::string_view text, int64_t& line) const {
    Rows rows{std::vector<Column>(dense.size())};
    read_lines(text, rows, line);
    return rows;
  }

  const std::string types;
  std::vector<size_t> dense;  // The attribute of each of the rows' columns.

 private:
  std::vector<Nominal> nominals;
  std::vector<size_t> places;  // How many dense attributes come before each one.

  void read_lines(std::string_view text, Rows& rows, int64_t& line) const {
    Tokens tokens;
    for (; !text.empty(); ++line) {
      size_t length = std::min(text.find('\n'), text.size() - 1) + 1;
      tokens.start(text.substr(0, length));
      text.remove_prefix(length);
      Token first = tokens.next();
      if (first == Token::end) continue;
      first == Token::open ? read_sparse(tokens, rows) : read_dense(tokens, first, rows);
      rows.weights.push_back(read_weight(tokens));
      rows.lines.push_back(line);
      rows.sparse.offsets.push_back(int64_t(rows.sparse.codes.size()));
    }
  }

  void read_dense(Tokens& tokens, Token first, Rows& rows) const {
    for (size_t i = 0; i < types.size(); ++i) add(i, i ? tokens.next() : first, tokens.text, rows);
  }

  void read_sparse(Tokens& tokens, Rows& rows) const {
    size_t next = 0, filled = 0;
    for (Token token; (token = tokens.next()) != Token::close;) {
      double index;
      if (token == Token::end) throw Fault{"brace"};
      if (!read_number(tokens.text, index) || !(index >= double(next)) ||
          index >= double(types.size()) || index != std::floor(index))
        throw Fault{"index", 0, std::string(tokens.text)};
      next = size_t(index);
      for (; filled < places[next]; ++filled) add_zero(dense[filled], rows);
      token = tokens.next();
      add(next, token, tokens.text, rows);
      filled += types[next++] != 'z';
    }
    for (; filled < dense.size(); ++filled) add_zero(dense[filled], rows);
  }

  static double read_weight(Tokens& tokens) {
    Token token = tokens.next();
    if (token == Token::end) return 1;
    if (token != Token::open) throw Fault{"long", 0, std::string(tokens.text)};
    double weight;
    tokens.next();
    if (!read_number(tokens.text, weight) || !(weight >= 0) || std::isinf(weight))
      throw Fault{"weight", 0, std::string(tokens.text)};
    if (tokens.next() != Token::close) throw Fault{"brace"};
    if (tokens.next() != Token::end) throw Fault{"long", 0, std::string(tokens.text)};
    return weight;
  }

  void add(size_t i, Token token, std::string_view text, Rows& rows) const {
    if (token != Token::word && token != Token::quoted) throw Fault{"short", i};
    const bool missing = token == Token::word && text == "?";
    Column& column = types[i] == 'z' ? rows.sparse : rows.columns[places[i]];
    if (types[i] == 'n' || types[i] == 'z') {
      double value = NAN;
      if (!missing && !read_number(text, value)) throw Fault{"number", i, std::string(text)};
      if (types[i] == 'z' && value == 0) return;
      column.numbers.push_back(value);
      if (types[i] == 'z') column.codes.push_back(int32_t(i));
    } else if (types[i] == 'c') {
      int32_t code = missing ? -1 : nominals[i].find(text);
      if (!missing && code < 0) throw Fault{"nominal", i, std::string(text)};
      column.codes.push_back(code);
    } else if (types[i] == 's') {
      if (!missing) column.bytes.insert(column.bytes.end(), text.begin(), text.end());
      column.codes.push_back(missing ? -1 : 0);
      column.offsets.push_back(int64_t(column.bytes.size()));
    }
  }

  // What a sparse row leaves out: 0, the first declared value, or an empty string.
  void add_zero(size_t i, Rows& rows) const {
    Column& column = rows.columns[places[i]];
    if (types[i] == 'n') column.numbers.push_back(0);
    if (types[i] == 'c') column.codes.push_back(nominals[i].empty() ? -1 : 0);
    if (types[i] == 's') add(i, Token::quoted, "", rows);
  }
};

}  // namespace arff
