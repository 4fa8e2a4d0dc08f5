"""The ways in which a plugin's result can come to change: by its source, or by what it reads."""

from dataclasses import dataclass
from enum import StrEnum

POSITIONS = (0, 1, 2)
RARE_SEEDS = (1, 4)


class Plugin(StrEnum):
    MINE = "Mine"
    OTHER = "Other"
    KERNEL = "Kernel"
    WORLD = "World"
    METRIC = "metric"


@dataclass(frozen=True)
class Dial:
    """One thing that a user can edit, to make an expression in some plugins 0, 1 or 2.

    `top` is code at the top of each of those plugins. There, `POSITION` stands for the position.
    """

    plugins: tuple[Plugin, ...]
    expression: str
    top: str = ""
    path: str = ""  # a file that changes with the position
    texts: tuple[str | None, ...] = ("0", "1", "2")  # that file at each position; None for no file
    link: str = ""  # a symbolic link, which leads to another file at each position
    module: str = ""  # the source of `reader.py`, which does not change
    variable: str = ""  # an environment variable, which is unset at 0
    is_rare: bool = False  # whether only RARE_SEEDS evaluate the expression
    is_late: bool = False  # whether only the last round does
    is_reused: bool = True  # False if capbench cannot tell that it is as before, and plays again


def _versions(source):
    return tuple(source.replace("POSITION", str(position)) for position in POSITIONS)


def _reading(path, *plugins, **options):
    return Dial(plugins, f"int(Path('{path}').read_text())", path=path, **options)


def _compiled(name, expression, texts):
    imports = "import enum\nimport numba\nimport numba.experimental\nimport capbench\n"
    sources = tuple(imports + text for text in texts)
    return Dial((Plugin.KERNEL,), expression, f"import {name}", f"{name}.py", sources)


_MINE = (Plugin.MINE,)
_POLICIES = (Plugin.MINE, Plugin.OTHER)
_APPEARING = (None, "1", "2")

_TRY_TO_READ = """
def try_to_read():
    try:
        return int(Path("tried.txt").read_text())
    except FileNotFoundError:
        return 0
"""

_READ_ONCE = """
import functools
@functools.cache
def read_once():
    return int(Path("once.txt").read_text())
"""

_IMPORT_LATE = """
def import_late():
    import imported_late
    return imported_late.NUMBER
"""

_READ_IN_FOLDER = """
def read_in_folder():
    folder = os.open("opened", os.O_RDONLY)
    with open(os.open("inner.txt", os.O_RDONLY, dir_fd=folder)) as file:
        os.close(folder)
        return int(file.read())
"""

COMMON = {
    "policy-source": Dial(_MINE, "OWN", "OWN = POSITION"),
    "helper-source": Dial(
        _POLICIES, "helper.NUMBER", "import helper", "helper.py", _versions("NUMBER = POSITION")
    ),
    "world-source": Dial((Plugin.WORLD,), "OWN", "OWN = POSITION"),
    "metric-source": Dial((Plugin.METRIC,), "OWN", "OWN = POSITION"),
    "variable": Dial(_MINE, "int(os.environ.get('STUDY_BONUS', 0))", variable="STUDY_BONUS"),
    "file-on-import": Dial(
        _MINE, "EARLY", "EARLY = int(Path('early.txt').read_text())", "early.txt"
    ),
    "rare-file": _reading("rare.txt", Plugin.MINE, is_rare=True),
    "late-file": _reading("late.txt", Plugin.MINE, is_late=True),
    "appearing-file": Dial(_MINE, "try_to_read()", _TRY_TO_READ, "tried.txt", _APPEARING),
    "world-file": _reading("world.txt", Plugin.WORLD),
    "metric-file": _reading("metric.txt", Plugin.METRIC),
}

UNUSUAL = {
    "rare-world-file": _reading("rare-world.txt", Plugin.WORLD, is_rare=True),
    "shared-file": _reading("shared.txt", Plugin.MINE, Plugin.WORLD, Plugin.METRIC),
    "rare-variable": Dial(
        _MINE, "int(os.getenv('STUDY_RARE', '0'))", variable="STUDY_RARE", is_rare=True
    ),
    "copied-variables": Dial(
        _MINE, "int(os.environ.copy().get('STUDY_COPY', 0))", variable="STUDY_COPY", is_reused=False
    ),
    "world-variable-on-import": Dial(
        (Plugin.WORLD,),
        "SETTING",
        "SETTING = int(os.environ.get('STUDY_WORLD', 0))",
        variable="STUDY_WORLD",
    ),
    "file-of-a-shared-module": Dial(
        (*_POLICIES, Plugin.WORLD),
        "reader.NUMBER",
        "import reader",
        "reader.txt",
        module="from pathlib import Path\nNUMBER = int(Path('reader.txt').read_text())\n",
    ),
    "file-read-once": Dial(_MINE, "read_once()", _READ_ONCE, "once.txt"),
    "module-imported-late": Dial(
        _MINE,
        "import_late()",
        _IMPORT_LATE,
        "imported_late.py",
        _versions("NUMBER = POSITION"),
        is_rare=True,
    ),
    "file-asked-for": Dial(
        _MINE,
        "(int(Path('asked.txt').read_text()) if Path('asked.txt').exists() else 0)",
        path="asked.txt",
        texts=_APPEARING,
    ),
    "listed-folder": Dial(
        _MINE,
        "sum(int(path.read_text()) for path in Path('listed').glob('*.txt'))",
        path="listed/one.txt",
        texts=_APPEARING,
    ),
    "file-size": Dial(
        _MINE,
        "os.path.getsize('size.txt')",
        path="size.txt",
        texts=("", "x", "xx"),
        is_reused=False,
    ),
    "size-in-a-listing": Dial(
        _MINE,
        "sum(entry.stat().st_size for entry in os.scandir('sized'))",
        path="sized/one.txt",
        texts=("", "x", "xx"),
        is_reused=False,
    ),
    "resolved-link": Dial(_MINE, "int(Path('latest').resolve().read_text())", link="latest"),
    "file-read-by-line": Dial(
        _MINE,
        "int(linecache.getline('lines.txt', 1))",
        "import linecache\nlinecache.checkcache()",
        "lines.txt",
        is_reused=False,
    ),
    "file-in-an-open-folder": Dial(
        _MINE, "read_in_folder()", _READ_IN_FOLDER, "opened/inner.txt", is_reused=False
    ),
    "file-read-by-numpy": Dial(_MINE, "int(np.loadtxt('numpy.txt'))", path="numpy.txt"),
    "file-read-by-arrow": Dial(
        _MINE,
        "pyarrow.csv.read_csv('arrow.csv')['number'][0].as_py()",
        "import pyarrow.csv",
        "arrow.csv",
        _versions("number\nPOSITION\n"),
        is_reused=False,
    ),
    "file-read-by-a-program": Dial(
        _MINE,
        "int(subprocess.check_output(['cat', 'cat.txt']))",
        "import subprocess",
        "cat.txt",
        is_reused=False,
    ),
    "file-named-in-a-promise": Dial(
        (Plugin.OTHER,),
        "int(subprocess.check_output(['cat', 'promised.txt']))",
        "import subprocess\ncapbench.reads_only('promised.txt')",
        "promised.txt",
    ),
}

_JITTED = """
@capbench.jit
def number():
    return POSITION
"""

_VECTORIZED = """
@numba.vectorize
def plus(x):
    return x + POSITION
"""

_JITCLASS = """
@numba.experimental.jitclass([("x", numba.int64)])
class Box:
    def __init__(self):
        self.x = 0

    def number(self):
        return self.x + POSITION
"""

_OVERLOADED = """
def number():
    raise NotImplementedError

@numba.extending.overload(number)
def _compiled_number():
    return lambda: POSITION
"""

_ENUM = """
class Level(enum.Enum):
    {} = enum.auto()
    {} = enum.auto()
    {} = enum.auto()
"""

# The signature's type cuts 2**16 + 2**8 to none, one or both of its bits.
_SIGNED = """
@numba.njit("{}(int64)")
def cut(x):
    return x
"""

COMPILED = {
    "jit-helper": _compiled("jitted", "jitted.number()", _versions(_JITTED)),
    "vectorize": _compiled("vectorized", "vectorized.plus(0)", _versions(_VECTORIZED)),
    "jitclass": _compiled("boxes", "boxes.Box().number()", _versions(_JITCLASS)),
    "overload": _compiled("overloaded", "overloaded.number()", _versions(_OVERLOADED)),
    "enum": _compiled(
        "levels",
        "(levels.Level.A.value - 1)",
        tuple(_ENUM.format(*order) for order in ("ABC", "BAC", "BCA")),
    ),
    "signature": _compiled(
        "signed",
        "(int(signed.cut(65792) > 0) + int(signed.cut(65792) > 256))",
        tuple(_SIGNED.format(name) for name in ("int8", "int16", "int32")),
    ),
    "compiled-in-file": Dial(
        (Plugin.KERNEL,), "TABLE[0]", "TABLE = np.loadtxt('table.txt', int, ndmin=1)", "table.txt"
    ),
}

DIALS = COMMON | UNUSUAL | COMPILED
