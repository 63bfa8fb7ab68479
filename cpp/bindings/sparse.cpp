#include "kernels/sparse.hpp"

#include "casts.hpp"

using namespace sparse;

void bind_sparse(nb::module_& module) {
  using Column = const Matrix::Column&;
  nb::enum_<Transform>(module, "Transform")
      .value("VALUE", Transform::kValue)
      .value("ABOVE", Transform::kAbove)
      .value("SQUARE", Transform::kSquare)
      .value("GAP", Transform::kGap);
  nb::class_<Sparse>(module, "Sparse").def(nb::init<Column, Column, Column, int64_t>());
  module.def(
      "count_sparse",
      [](const Sparse& sparse, const In<int32_t>& labels, const In<double>& weights, int64_t first,
         int64_t end, const Out<double, 3>& out, Transform transform, double threshold) {
        require((out.shape(0) == 1 || out.shape(0) == 4) && 0 <= first && first <= end &&
                    end <= int64_t(out.shape(1)) && int64_t(out.shape(2)) == sparse.columns,
                "sums do not fit");
        require_labels(labels, weights, sparse.rows, out.shape(1));
        Reader reader(sparse, rows_by_class(labels, first, end), transform, threshold);
        vectorised<count>(reader, labels.data(), weights.data(), out);
        return reader.result();
      },
      WithoutGil());
  module.def(
      "add_sparse",
      [](const Sparse& sparse, const In<double, 2>& table, const Out<double, 2>& scores,
         Transform transform, double threshold) {
        require(int64_t(table.shape(0)) == sparse.columns && table.shape(1) == scores.shape(1) &&
                    int64_t(scores.shape(0)) == sparse.rows,
                "the table does not fit the columns and classes");
        std::vector<int64_t> rows(sparse.rows);
        std::iota(rows.begin(), rows.end(), 0);
        Reader reader(sparse, std::move(rows), transform, threshold);
        vectorised<add>(reader, table.data(), scores);
        return reader.result();
      },
      WithoutGil());
}
