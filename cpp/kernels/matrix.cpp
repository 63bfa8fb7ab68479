#include "matrix.hpp"

template <bool ByRow>
void read_tile(const Matrix& cells, int64_t row, int64_t height, int64_t column, int64_t width,
               double* tile, int64_t step) {
  if constexpr (ByRow)
    return cells.by_row(row, height, column, width, tile, step, as_double);
  else
    return cells.by_column(row, height, column, width, tile, step, as_double);
}

void read_columns(const Matrix& cells, int64_t row, int64_t height, int64_t column, int64_t width,
                  double* tile, int64_t step) {
  vectorised<read_tile<false>>(cells, row, height, column, width, tile, step);
}

void read_rows(const Matrix& cells, int64_t row, int64_t height, int64_t column, int64_t width,
               double* tile, int64_t step) {
  vectorised<read_tile<true>>(cells, row, height, column, width, tile, step);
}
