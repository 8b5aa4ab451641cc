"""Single-threaded Numba loops on raw pointers and explicit vectors. Offsets and strides count entries, not bytes."""
