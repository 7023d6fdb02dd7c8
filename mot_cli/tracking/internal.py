"""Decorators for kernels that only other kernels call. Without an entry for Python, they compile sooner.

A kernel that makes or returns an array counts references to all of its arguments, which on a small frame costs as much
as its work. The others need not.
"""

from ..core.compiled import kernel

internal = kernel(no_cpython_wrapper=True, _nrt=True)
internal_in_place = kernel(no_cpython_wrapper=True, _nrt=False)
internal_inlined = kernel(no_cpython_wrapper=True, forceinline=True, _nrt=False)
