#include "kernels/strings.hpp"

#include "casts.hpp"

void bind_strings(nb::module_& module) {
  nb::class_<Strings>(module, "Strings")
      .def(nb::init<int64_t, Strings::Bytes, int, std::vector<Strings::Bytes>,
                    std::optional<In<bool>>>(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("find_marks", find_marks, WithoutGil());
  module.def("distinct", [](const Strings& strings) {
    Vocabulary seen;
    auto codes = without_gil([&] { return number_strings(strings, seen); });
    return nb::make_tuple(to_numpy(std::move(codes)), to_bytes(seen.words));
  });
  module.def("distinct_words", [](const nb::bytes& words) {
    Vocabulary seen;
    auto codes = without_gil([&, text = view(words)] { return number_words(text, seen); });
    return nb::make_tuple(to_numpy(std::move(codes)), to_bytes(seen.words));
  });
  module.def("withhold_rare", [](const nb::bytes& words, const In<double>& rows) {
    return to_bytes(withhold_rare(view(words), rows));
  });
  module.def("hash_words", [](const nb::bytes& bytes) {
    return to_numpy(std::move(WordList(view(bytes)).hashes));
  });
}
