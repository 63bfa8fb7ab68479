#include "kernels/residuals.hpp"

#include "casts.hpp"
#include "kernels/online.hpp"

void bind_residuals(nb::module_& module) {
  module.def("residual_width", residuals::width_for);
  module.def("shift_residuals", residuals::shift, WithoutGil());
  module.def("count_residuals", residuals::count, WithoutGil());
  module.def("residual_step", residuals::step, WithoutGil());
  nb::class_<online::Rows>(module, "SparseRows")
      .def(nb::init<In<int64_t>, In<int32_t>, In<float>, In<float, 2>, In<int32_t>, In<double>>())
      .def("learn", online::learn, WithoutGil());
}
