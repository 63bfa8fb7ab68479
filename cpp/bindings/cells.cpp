#include "kernels/cells.hpp"

#include "casts.hpp"

using namespace grids;

void bind_cells(nb::module_& module) {
  nb::class_<Bins>(module, "Bins").def(nb::init<std::vector<double>, std::array<double, 2>>());
  nb::class_<Grid>(module, "Grid")
      .def(nb::init<std::vector<int64_t>, std::vector<std::optional<Bins>>,
                    std::vector<std::array<int64_t, 3>>>())
      .def("count", count_cells, WithoutGil())
      .def("add",
           [](const Grid& grid, const Matrix& values, const In<double, 2>& table,
              const Out<double, 2>& scores) {
             return without_gil(values.rows,
                                [&] { return add_cells(grid, values, table, scores); });
           })
      .def("find", find_cells, WithoutGil())
      .def("agreement", agreement_in_cells, WithoutGil());
  module.def("held_out_cells", held_out, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg(), WithoutGil());
}
