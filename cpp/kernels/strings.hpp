// An Arrow string array in any of its three layouts, read in place.
#pragma once

#include <optional>

#include "vocabulary.hpp"

class Strings {
 public:
  using Bytes = In<uint8_t>;

  const int64_t size;

  // `index` holds offsets of `width` 4 or 8 bytes, or views of 16.
  Strings(int64_t size, Bytes index, int width, std::vector<Bytes> data,
          std::optional<In<bool>> valid)
      : size(size), index_(index), width_(width), data_(data), valid_(valid) {
    require(width == 16 || ((width == 4 || width == 8) && data.size() == 1), "unknown layout");
    require(size >= 0 && int64_t(index.size()) / width >= size + (width != 16) &&
                (!valid || int64_t(valid->size()) == size),
            "the buffers are too short");
  }

  // Calls visit(row, text, end of the text's buffer) for every row that is not null.
  template <class Visit>
  void each(Visit visit) const {
    if (width_ == 4) return each_offset<int32_t>(visit);
    if (width_ == 8) return each_offset<int64_t>(visit);
    // A view holds a short text itself. Picking a source by index spares a branch on the length.
    std::vector<std::string_view> sources{chars(index_)};
    for (const Bytes& buffer : data_) sources.push_back(chars(buffer));
    const bool* valid = valid_ ? valid_->data() : nullptr;
    for (int64_t row = 0; row < size; ++row) {
      if (valid && !valid[row]) continue;
      uint32_t part[4];
      std::memcpy(part, sources[0].data() + 16 * row, 16);
      const uint64_t far = -uint64_t(part[0] > 12), source = (part[2] + uint64_t(1)) & far;
      const uint64_t start = (part[3] & far) | ((16 * row + 4) & ~far);
      require(source < sources.size() && start + part[0] <= sources[source].size(),
              "a string lies outside its buffer");
      const std::string_view from = sources[source];
      visit(row, std::string_view(from.data() + start, part[0]), from.data() + from.size());
    }
  }

 private:
  Bytes index_;
  int width_;
  std::vector<Bytes> data_;
  std::optional<In<bool>> valid_;

  static std::string_view chars(const Bytes& bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

  template <class Offset, class Visit>
  void each_offset(Visit visit) const {
    const std::string_view from = chars(data_[0]), index = chars(index_);
    const bool* valid = valid_ ? valid_->data() : nullptr;
    for (int64_t row = 0; row < size; ++row) {
      if (valid && !valid[row]) continue;
      Offset at[2];
      std::memcpy(at, index.data() + row * sizeof(Offset), sizeof at);
      require(0 <= at[0] && at[0] <= at[1] && size_t(at[1]) <= from.size(),
              "a string lies outside its buffer");
      visit(row, std::string_view(from.data() + at[0], at[1] - at[0]), from.data() + from.size());
    }
  }
};

// Each string's number among the distinct ones, which `seen` then holds; -1 for a null.
inline std::vector<int32_t> number_strings(const Strings& strings, Vocabulary& seen) {
  std::vector<int32_t> codes(strings.size, -1);
  seen.reserve(std::min<int64_t>(strings.size, 64));
  strings.each([&](int64_t row, std::string_view text, const char* limit) {
    codes[row] = seen.add(hash_word(text, limit), [=](std::string& to) {
      to.append(text);
      std::replace(to.end() - text.size(), to.end(), '\0', '\1');
    });
  });
  return codes;
}

// Flags the strings that are one of `marks` but for outer white space, and returns how many are.
inline int64_t find_marks(const Strings& strings, const std::vector<std::string>& marks,
                          Out<bool> out) {
  require(int64_t(out.size()) == strings.size, "each cell needs a place");
  const auto is_space = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  int64_t count = 0;
  strings.each([&](int64_t row, std::string_view text, const char*) {
    while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
    while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
    for (const std::string& mark : marks)
      if (text == mark) out(row) = true;
    count += out(row);
  });
  return count;
}
