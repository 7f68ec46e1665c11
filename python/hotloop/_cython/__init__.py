"""Building and loading Cython modules."""
