"""The two functions by which Python calls a kernel, as LLVM code."""

# Numba's stubs leave out most of its compiler.
# mypy: disable-error-code="attr-defined"

from collections.abc import Iterator
from itertools import count

from llvmlite import ir
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.callwrapper import PyCallWrapper
from numba.core.compiler import CompileResult
from numba.core.pythonapi import EnvironmentManager, PythonAPI

from .arguments import TWINS, Kind, telling_flags
from .loading import CHECKING_ENTRY, EXPECTED

_POINTER, _INT = cgutils.voidptr_t, cgutils.int32_t
# NumPy's PyArrayObject_fields: Python's head, then data, nd, dimensions, strides, base, descr and flags.
_HEAD = ir.ArrayType(ir.IntType(8), object.__basicsize__)
_ARRAY = ir.LiteralStructType([_HEAD, _POINTER, _INT, _POINTER, _POINTER, _POINTER, _POINTER, _INT, _POINTER])
_DIMENSIONS, _DTYPE, _FLAGS = 2, 6, 7
_EQUAL = 2  # Py_EQ


def entries(compiled: CompileResult, kind: Kind, release_gil: bool) -> ir.Module:
    context, description = compiled.target_context, compiled.fndesc
    module = context.create_module("entries")
    shape = context.call_conv.get_function_type(description.restype, description.argtypes)
    body = ir.Function(module, shape, description.llvm_func_name)
    entry, _ = _Entry(context, module, body, description, compiled.environment, None, release_gil).build()
    entry.attributes.add("noinline")
    _add_checking_entry(context, entry, kind)
    return module


class _Entry(PyCallWrapper):
    def build_wrapper(self, api: PythonAPI, builder: ir.IRBuilder, *arguments: ir.Value) -> None:
        api = _ClassesAsConstants(self.context, builder)
        super().build_wrapper(api, builder, *arguments)

    def get_env(self, api: "_ClassesAsConstants", builder: ir.IRBuilder) -> EnvironmentManager:
        api.constants = super().get_env(api, builder)
        return api.constants


class _ClassesAsConstants(PythonAPI):
    """Numba's own entry unpickles the class of each array that it returns, and imports Numba for that."""

    constants: EnvironmentManager

    def __init__(self, context: BaseContext, builder: ir.IRBuilder) -> None:
        super().__init__(context, builder)
        self.classes: dict[ir.Value, type] = {}

    def serialize_object(self, value: object) -> ir.Value:
        pickled = super().serialize_object(value)
        if isinstance(value, type):
            self.classes[pickled] = value
        return pickled

    def unserialize(self, pickled: ir.Value) -> ir.Value:
        if pickled not in self.classes:
            return super().unserialize(pickled)
        found = self.constants.read_const(self.constants.add_const(self.classes[pickled]))
        self.incref(found)
        return found


def _add_checking_entry(context: BaseContext, entry: ir.Function, kind: Kind) -> None:
    """Calls `entry` if `kind_of` the arguments is `kind`, and else the first of the EXPECTED objects."""
    function = ir.Function(entry.module, entry.ftype, CHECKING_ENTRY)
    _, arguments, named = function.args
    builder = ir.IRBuilder(function.append_basic_block())
    api = context.get_python_api(builder)
    environment = builder.load(context.declare_env_global(entry.module, EXPECTED))
    objects = context.get_env_body(builder, environment).consts
    other = function.append_basic_block()

    def require(condition: ir.Value) -> None:
        then = function.append_basic_block()
        builder.cbranch(condition, then, other)
        builder.position_at_end(then)

    def same(value: ir.Value, wanted: ir.Value | int) -> ir.Value:
        return builder.icmp_unsigned("==", value, value.type(wanted) if isinstance(wanted, int) else wanted)

    def check(value: ir.Value, part: Kind, places: Iterator[int]) -> None:
        first, second = (api.list_getitem(objects, next(places)) for _ in range(2))
        exact = api.get_type(value)
        require(builder.or_(same(exact, first), same(exact, second)) if part.exact in TWINS else same(exact, first))
        if part.numba_name:
            require(cgutils.false_bit)
        elif part.dtype is not None:
            array = builder.bitcast(value, _ARRAY.as_pointer())
            dimensions, dtype, flags = (
                builder.load(cgutils.gep_inbounds(builder, array, 0, field)) for field in (_DIMENSIONS, _DTYPE, _FLAGS)
            )
            require(same(dimensions, part.dimensions))
            require(same(builder.and_(flags, _INT(telling_flags(part.flags))), part.flags))
            compare = api._get_function(ir.FunctionType(_INT, [_POINTER, _POINTER, _INT]), "PyObject_RichCompareBool")
            require(same(builder.call(compare, [dtype, second, _INT(_EQUAL)]), 1))
        elif part.items is not None:
            require(same(api.tuple_size(value), len(part.items)))
            for index, item in enumerate(part.items):
                check(api.tuple_getitem(value, index), item, places)

    with builder.if_then(cgutils.is_not_null(builder, named)):
        require(
            same(
                builder.call(api._get_function(ir.FunctionType(api.py_ssize_t, [_POINTER]), "PyDict_Size"), [named]), 0
            )
        )
    check(arguments, kind, count(1))
    builder.ret(builder.call(entry, function.args))
    builder.position_at_end(other)
    builder.ret(api.call(api.list_getitem(objects, 0), arguments, named))
