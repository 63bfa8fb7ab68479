#include "casts.hpp"
#include "kernels/token_scores.hpp"

using namespace tokens;

static nb::tuple to_python(Csr csr) {
  return nb::make_tuple(to_numpy(std::move(csr.indptr)), to_numpy(std::move(csr.indices)),
                        to_numpy(std::move(csr.data)));
}

void bind_tokens(nb::module_& module) {
  using Counts = In<double>;
  module.attr("ROUNDING") = kRounding;
  module.attr("SHARDS") = kShards;
  nb::class_<TokenCounts>(module, "TokenCounts")
      .def(nb::init<>())
      .def_prop_ro("distinct", &TokenCounts::distinct)
      .def_prop_ro("room", &TokenCounts::room)
      .def_prop_ro("pairs", &TokenCounts::pairs)
      .def(
          "add",
          [](TokenCounts& self, const nb::bytes& words, const Starts& indptr, const Ids& indices,
             const Counts& data, const std::optional<Counts>& rows, double fewest) {
            return to_numpy(without_gil([&, text = view(words)] {
              Addition addition(self, text, indptr, indices, data, rows, fewest);
              addition.add(0, kShards);
              return addition.finish();
            }));
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg("rows") = nb::none(),
          nb::arg("fewest") = 1)
      .def(
          "shown_rows",
          [](const TokenCounts& self, const nb::bytes& words) {
            return to_numpy(without_gil([&, text = view(words)] { return self.shown_rows(text); }));
          })
      .def("by_hash",
           [](const TokenCounts& self, bool withholds) {
             std::string words;
             std::vector<double> rows;
             nb::tuple counts =
                 to_python(without_gil([&] { return self.by_hash(withholds, words, rows); }));
             return nb::make_tuple(to_bytes(words), counts, to_numpy(std::move(rows)));
           })
      .def("rearrange", &TokenCounts::rearrange, WithoutGil())
      .def("gather",
           [](const TokenCounts& self, const nb::bytes& words) {
             return to_python(without_gil([&, text = view(words)] { return self.gather(text); }));
           })
      .def("gather_dense",
           [](const TokenCounts& self, const nb::bytes& words, const Out<double, 2>& table) {
             return without_gil([&, text = view(words)] { return self.gather_dense(text, table); });
           })
      .def("contents", [](const TokenCounts& self) {
        std::string words;
        nb::tuple counts = to_python(without_gil([&] { return self.contents(words); }));
        return nb::make_tuple(to_bytes(words), counts);
      });
  nb::class_<Addition>(module, "Addition")
      .def(
          "__init__",
          [](Addition* self, TokenCounts& store, const nb::bytes& words, Starts indptr, Ids indices,
             Counts data, std::optional<Counts> rows, double fewest) {
            const std::string_view text = view(words);
            without_gil(
                [&] { new (self) Addition(store, text, indptr, indices, data, rows, fewest); });
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg("rows") = nb::none(),
          nb::arg("fewest") = 1, nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>())
      .def("add", &Addition::add, WithoutGil())
      .def("finish",
           [](Addition& self) { return to_numpy(without_gil([&] { return self.finish(); })); });
  nb::class_<Vocabulary>(module, "Vocabulary");
  nb::class_<TokenTable>(module, "TokenTable")
      .def_prop_ro("vocabulary", &TokenTable::vocabulary)
      .def(
          "__init__",
          [](TokenTable* self, std::optional<nb::bytes> words, Starts indptr, Ids indices,
             Counts data, Counts per_token) {
            const auto text = words ? std::optional(view(*words)) : std::nullopt;
            without_gil([&] { new (self) TokenTable(text, indptr, indices, data, per_token); });
          },
          nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg())
      .def(
          "add",
          [](const TokenTable& self, const Documents& documents, double damping,
             const Out<double, 2>& scores) { self.add(documents, damping, scores); },
          WithoutGil())
      .def("known",
           [](const TokenTable& self, const Documents& documents, const Out<double, 2>& room) {
             return to_numpy(without_gil([&] { return self.add(documents, 0, room); }));
           });
  module.def(
      "count_tokens", [](const Documents& documents, const Ids& labels, const Counts& weights) {
        return to_python(without_gil([&] { return count_tokens(documents, labels, weights); }));
      });
  module.def("sparse_of", [](const Strided& table) { return to_python(sparse_of(table)); });
  module.def("add_cells", add_cells, WithoutGil());
  module.def("held_out_tokens", [](const Starts& starts, const Ids& ids, const Ids& labels,
                                   const Counts& weights, const Starts& units, const Starts& indptr,
                                   const Ids& indices, const Counts& data) {
    HeldOutCells left = without_gil([&] {
      return held_out_tokens(starts, ids, labels, weights, units, indptr, indices, data);
    });
    return nb::make_tuple(to_numpy(std::move(left.starts)), to_numpy(std::move(left.classes)),
                          to_numpy(std::move(left.counts)), to_numpy(std::move(left.totals)),
                          to_numpy(std::move(left.known)));
  });
}
