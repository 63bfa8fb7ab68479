// The loops over one row's Python objects. Python supplies every rule that they apply.
#include <cmath>

#include "casts.hpp"
#include "kernels/matrix.hpp"

namespace {

// The items of a tuple, borrowed. The library's accessors would count references to each.
template <size_t Size>
std::array<nb::handle, Size> parts_of(nb::handle tuple) {
  require(PyTuple_Check(tuple.ptr()) && PyTuple_Size(tuple.ptr()) == Size, "not a fitting tuple");
  std::array<nb::handle, Size> parts;
  for (size_t k = 0; k < Size; ++k) parts[k] = PyTuple_GetItem(tuple.ptr(), k);
  return parts;
}

// {name: read(row[place])} for each (name, place, read, usual, known). A cell of the `usual` type
// needs no call: it is its own value or, where there is a dict of `known` ones, may be in that.
// Nor does an int where a float is usual.
nb::dict read_row(nb::handle row, const nb::list& readers) {
  nb::dict values;
  for (nb::handle item : readers) {
    const auto [name, place, read, usual, known] = parts_of<5>(item);
    const nb::object cell = row[place];
    nb::handle value = cell.type().is(usual) ? nb::handle(cell) : nb::handle();
    if (value && !known.is_none()) value = PyDict_GetItem(known.ptr(), cell.ptr());
    const bool widens = usual.is(reinterpret_cast<PyObject*>(&PyFloat_Type));
    if (int64_t whole; widens && PyLong_CheckExact(cell.ptr()) && nb::try_cast(cell, whole)) {
      values[name] = static_cast<double>(whole);
    } else {
      values[name] = value ? nb::borrow(value) : read(cell);
    }
  }
  return values;
}

// One row of convert(values[name]) for each (name, convert), where either may be None: a value
// for a column that the row lacks, and `convert` for a value that is a number already.
Matrix row_matrix(const nb::dict& values, const nb::list& conversions) {
  const auto row = std::make_shared<std::vector<double>>();
  row->reserve(conversions.size());
  for (nb::handle item : conversions) {
    const auto [name, convert] = parts_of<2>(item);
    nb::object value = values[name];
    if (!value.is_none() && !convert.is_none()) value = convert(value);
    row->push_back(value.is_none()                  ? kAbsent
                   : PyLong_CheckExact(value.ptr()) ? PyLong_AsDouble(value.ptr())
                                                    : nb::cast<double>(value));
    if (PyErr_Occurred()) throw nb::python_error();
  }
  const int64_t columns = row->size();
  return Matrix(Matrix::Whole{row->data(), {1, columns}, {columns, 1}, kTypeOf<double>, row});
}

// Whether, for each (name, known), values[name] is a float other than NaN or a string. Where there
// is a set of `known` strings, it must be in that.
bool has_values(const nb::dict& values, const nb::list& checks) {
  for (nb::handle item : checks) {
    const auto [name, known] = parts_of<2>(item);
    PyObject* value = PyDict_GetItem(values.ptr(), name.ptr());
    if (value && PyFloat_CheckExact(value)) {
      if (std::isnan(PyFloat_AsDouble(value))) return false;
    } else if (!value || !PyUnicode_CheckExact(value)) {
      return false;
    } else if (!known.is_none()) {
      const int is_known = PySet_Contains(known.ptr(), value);
      if (is_known < 0) throw nb::python_error();
      if (!is_known) return false;
    }
  }
  return true;
}

}  // namespace

void bind_rows(nb::module_& module) {
  module.def("read_row", read_row);
  module.def("row_matrix", row_matrix);
  module.def("has_values", has_values);
}
