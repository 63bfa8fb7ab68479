#include "kernels/delimited.hpp"

#include "casts.hpp"

void bind_delimited(nb::module_& module) {
  module.def("whole_rows", whole_rows, WithoutGil());
  module.def("has_quoted_cell", has_quoted_cell, WithoutGil());
  module.def("plain_numbers", plain_numbers, WithoutGil());
}
