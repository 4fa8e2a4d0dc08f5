"""What would be compiled into a function: a hash of it, and whether that hash can be trusted.

Numba's own cache notices only edits to the one file that holds a function. Ours follows all that
the function reads. These values are *understood*, which means that their description is complete:

- functions under `capbench.jit`, and capbench's own overloads and intrinsics
- numbers, text, None, arrays, dtypes, Numba's types of numbers, and tuples of understood values
- named tuples' classes, enums, and exception classes that can be imported
- the functions and classes of Python, NumPy and Numba, unless someone has overloaded them
- an attribute of a module, where the code names it, as in `settings.SIZE`

Code that reads anything else is never saved, and shares no compiled code with other functions.
Such a value is still looked into, so that a later change to it in this process is noticed.

A *stranger* is any code but Numba's and capbench's: a user's, or another library's.
"""

import builtins
import dis
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from functools import partial
from types import CodeType, EllipsisType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np

from capbench.compiling import origins
from capbench.compiling.declaration import Declaration
from capbench.compiling.numba_internals import extensions, foreign, settings
from capbench.compiling.numba_internals.extensions import Extension
from capbench.compiling.reads import Read, Scope, behaviour_of_code, content_of, reads_of
from capbench.compiling.watch import UNDEFINED, Watch
from capbench.errors import PluginError

_CONSTANTS = (bool, int, float, complex, str, bytes, NoneType, EllipsisType)
_RAISE = dis.opmap["RAISE_VARARGS"]


@dataclass(frozen=True)
class Identity:
    """A function with all that it reads, at one moment.

    Attributes:
        digest: a hash that is the same in every process.
        is_understood: whether two functions with this digest are sure to compile alike.
        is_all_fast: whether every compiled function that it reaches has `fast=True`.
        has_mutual_recursion: whether some functions that it reaches call each other in a circle.
        watch: tells when this identity has gone out of date.
        functions: the Python functions that it reaches, itself first.
        foreign_code: the objects among its values in which Numba itself keeps compiled code.
            Each comes after those that it calls.
    """

    digest: str
    is_understood: bool
    is_all_fast: bool
    has_mutual_recursion: bool
    watch: Watch
    functions: tuple[FunctionType, ...]
    foreign_code: tuple[object, ...]


def identify(function: Declaration) -> Identity:
    """Return the identity that a function has now."""
    survey = _Survey()
    survey.watch.add_value(extensions.count)
    description = (settings.current(survey.watch), survey.describe(function))
    is_all_fast = survey.is_all_fast  # Extensions that it may never use must not change this.
    if any(extension.affects_all_code for extension in extensions.foreign()):
        survey.is_understood = False
    if not survey.is_understood:
        # We cannot tell which extensions it uses, as with a method that was added to arrays.
        survey.look_into_extensions(extensions.foreign())
    _refuse_rival_overloads(survey.overloaded)
    return Identity(
        digest=_hashed(description),
        is_understood=survey.is_understood,
        is_all_fast=is_all_fast,
        has_mutual_recursion=survey.has_mutual_recursion,
        watch=survey.watch,
        functions=tuple(survey.functions),
        foreign_code=tuple(survey.foreign_code),
    )


def _hashed(description: object) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()


def _refuse_rival_overloads(overloaded: list[object]) -> None:
    """Stop if a user has overloaded something in two ways, as by running an edited cell again.

    Numba would go on using the older overload, and has no way to withdraw it.
    """
    first_overloads: dict[object, FunctionType] = {}
    for extension in extensions.foreign():
        overload = extension.function
        if overload is None or origins.is_in_a_library(overload):
            continue
        is_read = any(extension.subject is value for value in overloaded)
        if not (is_read or extension.affects_all_code):
            continue
        first = first_overloads.setdefault(extension.subject, overload)
        if _Survey().describe(first) != _Survey().describe(overload):
            name = getattr(extension.subject, "__name__", extension.subject)
            raise PluginError(
                f"{name} has two different overloads in this process, from {_place(first)} and "
                f"{_place(overload)}. Numba would take the older. Keep one and restart Python, "
                "or write a function of your own under @capbench.jit"
            )


def _place(function: FunctionType) -> str:
    return f"line {function.__code__.co_firstlineno} of {function.__code__.co_filename}"


class _Survey:
    """One walk over all that a function reads. It turns each value into plain data.

    Attributes:
        overloaded: the values that it has met for which a stranger has registered an extension.
    """

    def __init__(self) -> None:
        self.is_understood = True
        self.is_all_fast = True
        self.has_mutual_recursion = False
        self.watch = Watch()
        self.functions: list[FunctionType] = []
        self.foreign_code: list[object] = []
        self.overloaded: list[object] = []
        self._callers: list[Declaration] = []  # the functions being described, outermost first
        self._numbers: dict[int, int] = {}  # by `id`, in the order in which objects were met
        self._met: list[object] = []  # keeps them alive, so that no `id` is used twice

    def describe(self, value: Any) -> object:
        """Return a value as plain data, whose `repr` is the same in every process."""
        if type(value) in _CONSTANTS:
            return repr(value)
        if isinstance(value, tuple):
            kind = None if type(value) is tuple else self.describe(type(value))
            return "tuple", kind, self._describe_all(value)
        if type(value) is frozenset:
            return "frozenset", sorted(map(repr, self._describe_all(value)))
        if type(value) is slice:
            return "slice", self._describe_all([value.start, value.stop, value.step])
        if isinstance(value, np.dtype) or foreign.is_type_of_numbers(value):
            return type(value).__name__, repr(value)
        if isinstance(value, Declaration) and value in self._callers[:-1]:
            # It calls itself through another function; the last caller would be plain recursion.
            # Numba links such functions only as they run, by addresses in this process.
            self.has_mutual_recursion = True
            self.is_understood = False
        if id(value) in self._numbers:
            return "met before", self._numbers[id(value)]
        self._numbers[id(value)] = len(self._met)
        self._met.append(value)
        self._check_for_extensions(value)
        return self._describe_object(value)

    def _describe_all(self, values: Iterable[object]) -> list[object]:
        return [self.describe(value) for value in values]

    def _describe_object(self, value: Any) -> object:
        if isinstance(value, Declaration):
            return self._describe_declaration(value)
        if isinstance(value, CodeType):
            return self._describe_code(value)
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            return self._describe_array(value)
        if isinstance(value, Enum):
            return "member", self.describe(type(value)), value.name, self.describe(value.value)
        name = origins.library_name(value) or foreign.name_of_our_intrinsic(value)
        if name:
            return "library", name
        if isinstance(value, type):
            return self._describe_class(value)
        if isinstance(value, FunctionType) and origins.is_ours(value):
            overloads = self._describe_all(extensions.our_overloads_of(value))
            return "ours", self._describe_function(value), overloads
        return self._look_into(value)

    def _describe_declaration(self, function: Declaration) -> object:
        self.is_all_fast &= function.fast
        self._callers.append(function)
        description = self._describe_function(function.py_func)
        self._callers.pop()
        return "jit", function.fast, function.inline, description

    def _describe_function(self, function: FunctionType) -> object:
        self.functions.append(function)
        # The platform's own functions are private and never change, so they need not be watched.
        watch = Watch() if origins.package_of(function) == "capbench" else self.watch
        code = function.__code__
        if not origins.is_ours(function):
            # A notebook's `%autoreload` replaces the code of a user's function in place.
            watch.add_attribute(function, "__code__")
        defaults = function.__defaults__
        if defaults is not None:
            watch.add_attribute(function, "__defaults__")
        keyword_defaults = None
        if code.co_kwonlyargcount:
            keyword_defaults = self._items_of(watch.add_attribute(function, "__kwdefaults__") or {})
        values = [_value_read(function, read, watch) for read in reads_of(code)]
        return self._describe_code(code), self._describe_all([defaults, keyword_defaults, *values])

    def _describe_code(self, code: CodeType) -> object:
        place = None
        opcodes = code.co_code[::2]  # Each is followed by one byte of argument.
        if _RAISE in opcodes:
            # Numba compiles the function, file and line of a `raise` or `assert` into the code.
            place = code.co_name, code.co_filename, list(code.co_lines())
        return self.describe(behaviour_of_code(code)), place

    def _describe_array(self, array: Any) -> object:
        content = self.watch.add_value(array.tobytes)
        form = self.watch.add_value(partial(_form_of, array))
        return type(array).__name__, repr(form), hashlib.sha256(content).hexdigest()

    def _describe_class(self, kind: Any) -> object:
        if issubclass(kind, Enum):
            members = [(name, member.value) for name, member in kind.__members__.items()]
            bases = [base.__name__ for base in kind.__mro__]
            return "enum", bases, self._describe_all(members)
        if _is_plain_named_tuple(kind):
            defaults = self.watch.add_attribute(kind.__new__, "__defaults__")
            return "named tuple", kind.__name__, kind._fields, self.describe(defaults)
        is_in_a_script = kind.__module__ == "__main__"  # Another process has another script.
        if issubclass(kind, BaseException) and origins.is_importable(kind) and not is_in_a_script:
            return "exception", kind.__module__, kind.__qualname__  # as it is pickled in the code
        return self._look_into(kind)

    def _look_into(self, value: Any) -> object:
        """Watch what can be seen of a value that is not understood, and describe that much."""
        self.is_understood = False
        functions = foreign.functions_compiled_by(value)
        if functions is None:
            return "unknown", type(value).__name__, self._describe_contents(value)
        self.is_all_fast = False
        editable = [function for function in functions if not origins.is_in_a_library(function)]
        description = [self._describe_function(function) for function in editable]
        if editable:
            self.foreign_code.append(value)
        return "Numba's", description

    def _describe_contents(self, value: Any) -> object:
        if isinstance(value, FunctionType):
            if origins.is_in_a_library(value):
                return value.__qualname__
            description = self._describe_function(value)
            self.foreign_code.append(value)  # Numba keeps the code of its overloads.
            return description
        if isinstance(value, dict):
            return self.describe(self._items_of(value))
        if isinstance(value, list | set):
            return self._describe_all(self.watch.add_items(value))
        if origins.has_users_attributes(value):
            attributes = vars(value)
            names = [name for name in attributes if not name.startswith("__")]
            entries = [self.watch.add_object(partial(attributes.get, name)) for name in names]
            return names, self._describe_all(entries)
        return None

    def _check_for_extensions(self, value: object) -> None:
        registered = [item for item in extensions.foreign() if item.subject is value]
        if registered:
            self.is_understood = False
            self.overloaded.append(value)
            self.look_into_extensions(registered)

    def look_into_extensions(self, registered: Iterable[Extension]) -> None:
        """Watch all that some strangers' extensions read."""
        for extension in registered:
            if extension.function and not origins.is_in_a_library(extension.function):
                self.describe(extension.function)
                self.foreign_code.append(extension)

    def _items_of(self, mapping: dict[Any, Any]) -> tuple[tuple[object, object], ...]:
        keys = self.watch.add_items(mapping)
        return tuple((key, self.watch.add_entry(mapping, key)) for key in keys)


def _value_read(function: FunctionType, read: Read, watch: Watch) -> object:
    """Return the value of a variable, and watch it. Of a module, return the attribute read."""
    if read.scope is Scope.CLOSURE:
        cells = function.__closure__ or ()
        cell = cells[function.__code__.co_freevars.index(read.name)]
        value = watch.add_object(partial(content_of, cell))
    else:
        value = watch.add_entry(function.__globals__, read.name)
        if value is UNDEFINED:
            value = getattr(builtins, read.name, UNDEFINED)
    for name in read.attributes:
        if isinstance(value, ModuleType):
            value = watch.add_attribute(value, name)
    return value


def _is_plain_named_tuple(kind: type) -> bool:
    """Tell whether a class has the constructor that `namedtuple` writes, by its made-up module."""
    return issubclass(kind, tuple) and origins.package_of(kind.__new__).startswith("namedtuple_")


def _form_of(array: Any) -> tuple[object, ...]:
    return array.dtype, array.shape, array.strides
