#include "kernels/delimited.hpp"

#include "casts.hpp"

void bind_delimited(nb::module_& module) {
  module.def("whole_rows", whole_rows, WithoutGil());
  module.def("plain_numbers", plain_numbers, WithoutGil());
}
