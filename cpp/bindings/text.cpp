#include "kernels/text.hpp"

#include "casts.hpp"

using namespace text;

namespace {

// The documents, and each word's first and end byte. `normalise` gets the words that are not ASCII.
template <class Read>
nb::tuple tokenise(bool tagged, bool with_spans, const nb::callable& normalise, Read read) {
  Tokeniser tokeniser(tagged, with_spans);
  without_gil([&] { read(tokeniser); });
  nb::bytes normal = to_bytes(tokeniser.other.words);
  if (normal.size()) normal = nb::cast<nb::bytes>(normalise(normal));
  nb::object spans = with_spans ? nb::cast(to_numpy(std::move(tokeniser.spans))) : nb::none();
  return nb::make_tuple(tokeniser.finish(view(normal)), spans);
}

template <class T>
nb::ndarray<nb::numpy, const T, nb::ndim<1>> borrowed(const std::vector<T>& values) {
  static constexpr T kNothing = 0;
  return {values.empty() ? &kNothing : values.data(), {values.size()}};
}

}  // namespace

void bind_text(nb::module_& module) {
  constexpr auto kBorrowed = nb::rv_policy::reference_internal;
  nb::class_<Documents>(module, "Documents")
      .def("__init__",
           [](Documents* self, const nb::bytes& words, const In<int64_t>& starts,
              const In<int32_t>& ids) {
             new (self) Documents(documents_of(view(words), starts, ids));
           })
      .def_ro("distinct", &Documents::distinct)
      .def_prop_ro("longest", &Documents::longest)
      .def_prop_ro("words", [](const Documents& self) { return to_bytes(*self.words); })
      .def_prop_ro(
          "starts", [](const Documents& self) { return borrowed(self.starts); }, kBorrowed)
      .def_prop_ro(
          "ids", [](const Documents& self) { return borrowed(self.ids); }, kBorrowed)
      .def("word_grams", word_grams, nb::arg(), nb::arg("among") = nb::none(), WithoutGil())
      .def("character_grams", character_grams, nb::arg(), nb::arg(), nb::arg("among") = nb::none(),
           WithoutGil())
      .def("count", &Documents::count, WithoutGil())
      .def("rows_with",
           [](const Documents& self, const In<double>& weights) {
             return to_numpy(without_gil([&] { return self.rows_with(weights); }));
           })
      .def("hashes",
           [](const Documents& self) {
             return to_numpy(without_gil([&] { return self.hashes(); }));
           })
      .def("once_each", once_each, WithoutGil())
      .def("respelled", [](const Documents& self, const nb::bytes& words) {
        return without_gil([&, text = view(words)] { return respelled(self, text); });
      });
  module.def("tokenise", [](const nb::bytes& text, bool tagged, bool with_spans,
                            const nb::callable& normalise) {
    return tokenise(tagged, with_spans, normalise,
                    [one = view(text)](Tokeniser& by) { by.read_one(one); });
  });
  module.def("tokenise", [](const Strings& texts, bool tagged, bool with_spans,
                            const nb::callable& normalise) {
    return tokenise(tagged, with_spans, normalise, [&](Tokeniser& by) { by.read_all(texts); });
  });
}
