#include "matrix.hpp"

VECTORISED void read_columns(const Matrix& cells, int64_t row, int64_t height, int64_t column,
                             int64_t width, double* tile, int64_t step) {
  cells.by_column(row, height, column, width, tile, step, as_double);
}

VECTORISED void read_rows(const Matrix& cells, int64_t row, int64_t height, int64_t column,
                          int64_t width, double* tile, int64_t step) {
  cells.by_row(row, height, column, width, tile, step, as_double);
}
