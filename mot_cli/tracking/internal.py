"""Decorators for kernels that only other kernels call. Without an entry for Python, they compile sooner."""

from ..core.compiled import kernel

internal = kernel(no_cpython_wrapper=True)
internal_inlined = kernel(no_cpython_wrapper=True, forceinline=True, _nrt=False)
