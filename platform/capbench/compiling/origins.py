"""Whose code a value is: capbench's, that of a library which Numba knows, or another's."""

import sys
from pathlib import PurePath
from types import FunctionType, ModuleType, SimpleNamespace

_OUR_PACKAGES = ("capbench", "capbench_policies", "capbench_serving", "capbench_tracking")

# These come with Python, NumPy or Numba, whose versions are part of the cache's key.
_KNOWN_LIBRARIES = (
    "_heapq",
    "_operator",
    "builtins",
    "cmath",
    "heapq",
    "math",
    "numba",
    "numpy",
    "operator",
    "random",
    "typing",
)
# Where to look for a function that does not name its module, as `np.add` and `random.random`.
_LIKELY_MODULES = ("numpy", "numpy.random", "random")


def package_of(value: object) -> str:
    """Return the top-level package of a function or a class, or nothing if it names none."""
    if isinstance(value, FunctionType):
        module_name = value.__globals__.get("__name__")  # `functools.wraps` changes `__module__`.
    else:
        module_name = getattr(value, "__module__", None)
    return str(module_name or "").partition(".")[0]


def is_ours(value: object) -> bool:
    """Tell whether a function or a class is part of capbench."""
    return package_of(value) in _OUR_PACKAGES


def is_in_a_library(function: FunctionType) -> bool:
    """Tell whether a function is part of Python or of an installed package. Nobody edits those."""
    if package_of(function) in sys.stdlib_module_names:
        return True
    return _is_installed_file(function.__code__.co_filename)


def _is_installed_file(file: str) -> bool:
    folders = PurePath(file).parts
    return "site-packages" in folders or "dist-packages" in folders


def has_users_attributes(value: object) -> bool:
    """Tell whether a module, a class or an object has attributes that a user would set."""
    if isinstance(value, ModuleType):
        module_name = value.__name__
    elif isinstance(value, type):
        module_name = value.__module__
    else:
        module_name = type(value).__module__
    if module_name.partition(".")[0] in sys.stdlib_module_names:
        return isinstance(value, SimpleNamespace)
    file = getattr(sys.modules.get(module_name), "__file__", None) or ""
    return hasattr(value, "__dict__") and not _is_installed_file(file)


def library_name(value: object) -> str | None:
    """Return the full name under which a library that Numba knows has this very object, if any."""
    name = getattr(value, "__name__", None)
    if not isinstance(name, str):
        return None
    for module_name in (str(getattr(value, "__module__", "")), *_LIKELY_MODULES):
        module = sys.modules.get(module_name)
        is_known = module_name.partition(".")[0] in _KNOWN_LIBRARIES
        if module and is_known and vars(module).get(name) is value:
            return f"{module_name}.{name}"
    return None


def is_importable(value: type | FunctionType) -> bool:
    """Tell whether importing the module and the name of a class or a function gives that object."""
    holder: object = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        holder = getattr(holder, name, None)
    return holder is value
