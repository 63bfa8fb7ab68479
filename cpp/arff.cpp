#include "common.hpp"

void bind_arff(nb::module_&) {}
