// Finding the distinct values among strings.
#include "strings.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

namespace {

nb::tuple distinct(const Strings& strings) {
  Vocabulary seen;
  std::vector<int32_t> codes;
  without_gil([&] {
    codes.assign(strings.size, -1);
    seen.reserve(std::min<int64_t>(strings.size, 64));
    strings.each([&](int64_t row, std::string_view text, const char* limit) {
      codes[row] = seen.add(hash_word(text, limit), text);
    });
  });
  return nb::make_tuple(to_numpy(std::move(codes)), to_bytes(seen.words));
}

nb::tuple distinct_words(const nb::bytes& bytes) {
  Vocabulary seen;
  std::vector<int32_t> codes;
  without_gil([&, text = view(bytes)] {
    const WordList list(text);
    seen.reserve(list.size());
    for (int64_t i = 0; i < list.size(); ++i)
      codes.push_back(seen.add(list.hashes[i], list.words[i]));
  });
  return nb::make_tuple(to_numpy(std::move(codes)), to_bytes(seen.words));
}

}  // namespace

void bind_strings(nb::module_& module) {
  nb::class_<Strings>(module, "Strings")
      .def(nb::init<int64_t, Strings::Bytes, int, std::vector<Strings::Bytes>,
                    std::optional<In<bool>>>(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("distinct", distinct);
  module.def("distinct_words", distinct_words);
  module.def("hash_words", [](const nb::bytes& bytes) {
    return to_numpy(std::move(WordList(view(bytes)).hashes));
  });
}
