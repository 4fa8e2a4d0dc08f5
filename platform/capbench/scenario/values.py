"""Reading each kind of value in a scenario, as people write it. A mistake is a `FieldError`."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

from pydantic import ByteSize, PlainValidator, TypeAdapter, ValidationError

from capbench.common import limits
from capbench.common.values import one_of, real, whole
from capbench.errors import FieldError, InputError, below, nearest
from capbench.parsing.notation import comma_hint, number_in
from capbench.worlds.changes import VALUES, value_of
from capbench.worlds.curves import checked_curves
from capbench.worlds.draws import Draw
from capbench_tracking.formats.printed import short


def _unquoted(value: Any) -> Any:
    if hint := comma_hint(value):
        raise FieldError("", f"cannot be {value!r}{hint}")
    if value is None:
        raise FieldError("", "has no value")
    number = number_in(value) if isinstance(value, str) else None
    return value if number is None else number


def read_numbers(value: Any) -> Any:
    """With every number that was typed as text read, also in lists and mappings."""
    if isinstance(value, dict):
        read = {_unquoted(key): read_numbers(item) for key, item in value.items()}
        if len(read) < len(value):
            raise FieldError("", "gives one number twice")
        return read
    return list(map(read_numbers, value)) if isinstance(value, list) else _unquoted(value)


def read_curves(value: Any) -> dict[str, dict[int, float]]:
    """An arm's name stays text, whatever it looks like."""
    if isinstance(value, dict):
        value = {name: below(name, read_numbers, points) for name, points in value.items()}
    return {name: dict(curve) for name, curve in checked_curves(value).items()}


def whole_number(least: int, most: int) -> PlainValidator:
    return PlainValidator(lambda value: whole("", _unquoted(value), least, most))


def read_amount(value: Any) -> float:
    return real("", _unquoted(value), 0)


def read_word(value: Any) -> str:
    return re.sub("[_ ]", "-", str(value).lower())


def read_name(value: Any) -> str:
    if not isinstance(value, str) or not 1 <= len(value.strip()) <= 200:
        raise FieldError("", "must be text of 1 to 200 characters")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in value.strip()):
        raise FieldError("", "must be one line, without control characters")
    return unicodedata.normalize("NFC", value.strip())


def read_text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise FieldError("", "must be text: put it in quotes")
    return "" if value is None else str(value).strip().encode(errors="replace").decode()


def _draw(key: str, value: Any, of_change: bool = False) -> Draw | float:
    def number(item: Any, kind: str = "") -> float:
        if kind == "integers" and key != "capacity":
            return whole("", value_of(key, _unquoted(item), ""), -(10**15), 10**15)
        return value_of(key, _unquoted(item), "")

    if isinstance(value, list) and of_change:
        raise FieldError("", f"must be one value. To draw among several write {{choice: {value}}}")
    if isinstance(value, list):
        return Draw("list", tuple(map(number, value)))
    kinds = ["integers", "choice", *(["uniform", "loguniform"] if key != "capacity" else [])]
    if isinstance(value, str) and (span := re.fullmatch(r"(\d+) *(?:\.\.|-) *(\d+)", value)):
        raise FieldError("", f"write a range as {{integers: [{span[1]}, {span[2]}]}}")
    if not isinstance(value, dict):
        return number(value)
    if len(value) != 1:
        raise FieldError("", f"must have exactly one of: {', '.join(kinds)}")
    ((kind, items),) = value.items()
    if kind not in kinds:
        raise FieldError(str(kind), f"is no way to draw a {key}. {nearest(str(kind), kinds)}")
    if not isinstance(items, list) or not items or (kind != "choice" and len(items) != 2):
        form = "[first, second, …]" if kind == "choice" else "[low, high], with decimal points"
        raise FieldError(kind, f"must be a list: {form}")
    values = tuple(number(item, kind) for item in items)
    if kind != "choice" and values[0] > values[1]:
        raise FieldError(kind, f"the range is reversed. Write [{items[1]}, {items[0]}]")
    if kind == "loguniform" and values[0] <= 0:
        raise FieldError(kind, "must start above 0")
    return Draw(kind, values)


def read_capacity(value: Any) -> Draw | float:
    return _draw("capacity", value)


def read_utility(value: Any) -> Draw | float:
    return _draw("utility", value)


def read_ranges(value: Any) -> dict[str, Draw]:
    """A `tune`: for each parameter, a draw. A choice may be among values of any kind."""
    if not isinstance(value, dict):
        raise FieldError("", "must be a mapping, as in {window: {integers: [5, 200]}}, or {}")
    return {str(name): below(name, _range, given) for name, given in value.items()}


def _range(given: Any) -> Any:
    if not isinstance(given, dict):
        raise FieldError("", "must be one of {integers, uniform, loguniform, choice}: [...]")
    if list(given) == ["choice"] and isinstance(given["choice"], list) and given["choice"]:
        return Draw("choice", tuple(given["choice"]))
    return _draw("parameter", given)


def read_changes(items: Any) -> Any:
    """Numbers and draws are read here. What they mean is checked against the arms later."""

    def read(key: str, value: Any) -> Any:
        if key in VALUES:
            return _draw(key, value, of_change=True)
        return _unquoted(value) if key in ("at", "every") else value

    return [
        {key: below(f"changes[{place}].{key}", read, key, value) for key, value in item.items()}
        if isinstance(item, dict)
        else item
        for place, item in enumerate(items if isinstance(items, list) else [items])
    ]


def read_plays(value: Any) -> int | float:
    """An int for a number of plays, a float for a ratio."""
    if not isinstance(value, dict):
        number = _unquoted(value)
        if isinstance(number, float) and number % 1 > 0:
            raise FieldError("", f"must be a whole number. For a ratio write {{ratio: {number}}}")
        return whole("", number, 1, limits.PLAYS)
    if list(value) != ["ratio"]:
        raise FieldError("", "must be a number, or a ratio to total capacity as in {ratio: 1.1}")
    if (ratio := read_amount(value["ratio"])) == 0:
        raise FieldError("ratio", "must be above 0")
    return ratio


def read_memory(value: Any) -> int:
    text = str(value).lower().removesuffix("b") + "b"
    try:
        return int(TypeAdapter(ByteSize).validate_python(text))
    except ValidationError:
        raise FieldError("", f"must be a size such as 4GB or 512MiB, not {value!r}") from None


def read_mapping(value: Any) -> dict[Any, Any]:
    if value is not None and not isinstance(value, dict):
        raise FieldError("", "must be a mapping of keys to values")
    return value or {}


def read_settings(value: Any) -> list[dict[Any, Any]]:
    if not isinstance(value, list | None) or not all(isinstance(row, dict) for row in value or ()):
        raise FieldError("", "must be a list of mappings, as in [{horizon: 100, arms: 5}]")
    return value or []


def read_sweep(value: Any) -> dict[Any, list[Any]]:
    sweep = {}
    for key, values in read_mapping(value).items():
        values = values.tolist() if hasattr(values, "tolist") else values  # an array or a Series
        if not isinstance(values, list | tuple | range) or not values:
            raise FieldError(str(key), "must be a list of the values to try, as in [10, 20]")
        if values[limits.ENTRIES :]:
            raise FieldError(str(key), f"has more than {limits.ENTRIES:,} values, the limit")
        sweep[key] = list(values)
    return sweep


def read_better(value: Any) -> str:
    return one_of("", read_word(value), ("lower", "higher"))


def read_objective(value: Any) -> tuple[str, str]:
    """A column, and which way is better if the scenario says."""
    keys = value if isinstance(value, dict) else {"name": value}
    if "name" not in keys or keys.keys() - {"name", "better"}:
        raise FieldError("", "must be a column, or as in {name: metrics.served, better: higher}")
    column = read_name(keys["name"])
    better = below("better", read_better, keys["better"]) if keys.get("better") else ""
    return column, better


def read_printed(value: Any) -> str:
    text = read_name(read_text(value))
    if "$" in text:  # Matplotlib is slow to import
        from capbench_tracking.plots.style import check_printed

        _checked_by(check_printed, text)
    return text


def read_names(value: Any) -> dict[str, str]:
    return {
        short(str(key)): below(key, read_printed, name) for key, name in read_mapping(value).items()
    }


def read_style(value: Any) -> dict[Any, Any]:
    from capbench_tracking.plots.line_styles import check_style

    style = read_mapping(value)
    _checked_by(check_style, style)
    return style


def _checked_by(check: Callable[[Any], None], value: Any) -> None:
    try:
        check(value)
    except InputError as error:
        raise FieldError("", str(error)) from None
