#include "common.hpp"

void bind_arff(nb::module_&);

NB_MODULE(_core, module) {
  bind_arff(module);
}
