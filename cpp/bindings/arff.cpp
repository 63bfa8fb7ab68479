#include "kernels/arff.hpp"

#include "casts.hpp"

using namespace arff;

namespace {

nb::tuple arrays(char type, Column& column) {
  if (type == 'n') return nb::make_tuple(to_numpy(std::move(column.numbers)));
  if (type != 's') return nb::make_tuple(to_numpy(std::move(column.codes)));
  return nb::make_tuple(to_numpy(std::move(column.codes)), to_numpy(std::move(column.offsets)),
                        to_numpy(std::move(column.bytes)));
}

// (columns, weights, each row's line, None), or (None, None, line, fault). The last of the columns
// is the sparse one: its offsets, indices and numbers.
nb::tuple parse(const ArffParser& parser, In<uint8_t> data) {
  const std::string_view text(reinterpret_cast<const char*>(data.data()), data.size());
  int64_t line = 0;
  try {
    Rows rows = without_gil([&] { return parser.parse(text, line); });
    nb::list columns;
    for (size_t i = 0; i < parser.dense.size(); ++i)
      columns.append(arrays(parser.types[parser.dense[i]], rows.columns[i]));
    columns.append(nb::make_tuple(to_numpy(std::move(rows.sparse.offsets)),
                                  to_numpy(std::move(rows.sparse.codes)),
                                  to_numpy(std::move(rows.sparse.numbers))));
    return nb::make_tuple(columns, to_numpy(std::move(rows.weights)),
                          to_numpy(std::move(rows.lines)), nb::none());
  } catch (const Fault& fault) {
    return nb::make_tuple(nb::none(), nb::none(), line,
                          nb::make_tuple(fault.kind, fault.column, to_bytes(fault.token)));
  }
}

// Up to `most` tokens of a header line as (text, whether it was quoted), or None if a quote is
// never closed.
nb::object arff_tokens(nb::bytes line, size_t most) {
  Tokens tokens;
  tokens.start({line.c_str(), line.size()});
  nb::list found;
  try {
    for (Token token; found.size() < most && (token = tokens.next()) != Token::end;)
      found.append(nb::make_tuple(nb::bytes(tokens.text.data(), tokens.text.size()),
                                  token == Token::quoted));
  } catch (const Fault&) {
    return nb::none();
  }
  return found;
}

}  // namespace

void bind_arff(nb::module_& module) {
  module.def("arff_tokens", arff_tokens);
  nb::class_<ArffParser>(module, "ArffParser")
      .def(nb::init<std::string, std::vector<std::vector<std::string>>>())
      .def("parse", parse);
}
