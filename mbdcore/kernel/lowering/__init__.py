"""Kernels to portable LLVM IR, with Numba's type inference and less of the rest of its work."""
