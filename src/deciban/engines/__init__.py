"""Running jobs over pieces of the data: on threads, on Dask and on Spark."""
