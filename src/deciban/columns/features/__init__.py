"""From values to what the kernels take: numbers, codes and tokens."""
