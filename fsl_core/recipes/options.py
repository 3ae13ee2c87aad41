"""A method's constructor's arguments as settings, and settings as a command line's
text.
"""

import inspect
import math
import types
import typing
from typing import Any

from ..errors import FewShotError, choose

# A method's constructor may ask for these; the run supplies them, so they are not
# settings.
FROM_THE_RUN = ("classes", "image_size")
REQUIRED = inspect.Parameter.empty
_PLAIN = (bool, int, float, str)


def _number(text: str) -> float:
    """An argument with no type and a default of 10 may well be given 2.5."""
    return int(text) if text.lstrip("-").isdigit() else float(text)


def arguments(kind: type) -> dict[str, inspect.Parameter]:
    """Return a constructor's named arguments, and any that `**settings` pass on."""
    found: dict[str, inspect.Parameter] = {}
    for owner in (each for each in kind.__mro__ if "__init__" in vars(each)):
        signature = inspect.signature(vars(owner)["__init__"], eval_str=True)
        _, *own = signature.parameters.values()
        for argument in own:
            if argument.kind not in (argument.VAR_KEYWORD, argument.VAR_POSITIONAL):
                found.setdefault(argument.name, argument)
        if not any(argument.kind == argument.VAR_KEYWORD for argument in own):
            break
    return found


def _type_of(argument: inspect.Parameter) -> Any:
    """Return the type that a flag's text becomes, or None if no flag can give the
    argument.
    """
    kind = argument.annotation
    default = argument.default
    if typing.get_origin(kind) in (types.UnionType, typing.Union):
        kind = typing.get_args(kind)[0]
    if kind is REQUIRED and isinstance(default, tuple | list) and default:
        return types.GenericAlias(tuple, (type(default[0]), ...))
    if kind is REQUIRED and type(default) is int:
        return _number
    kind = type(default) if kind is REQUIRED else kind
    if typing.get_origin(kind) in (tuple, list) and typing.get_args(kind)[0] in _PLAIN:
        return kind
    return kind if kind in _PLAIN else None


def option_types(kind: type) -> dict[str, Any]:
    """Return a method's own settings, with the type of each."""
    types_ = {name: _type_of(argument) for name, argument in arguments(kind).items()}
    return {
        name: each for name, each in types_.items() if each and name not in FROM_THE_RUN
    }


def default_options(kind: type) -> dict[str, Any]:
    """Return the values that a method's constructor gives its settings."""
    defaults = {name: arguments(kind)[name].default for name in option_types(kind)}
    return tuples(
        {name: value for name, value in defaults.items() if value is not REQUIRED}
    )


def tuples(entry: dict[str, Any]) -> dict[str, Any]:
    """Return settings with their lists, as JSON gives them, turned into tuples."""
    return {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in entry.items()
    }


def flag(name: str) -> str:
    """Return a setting's name on the command line."""
    return "--" + name.replace("_", "-")


def as_text(value: Any) -> str:
    """Return a setting's value as the command line writes it."""
    if isinstance(value, tuple | list):
        return ",".join(map(str, value)) or "none"
    return str(value).lower() if isinstance(value, bool) else str(value)


def convert(name: str, value: Any, kind: Any) -> Any:
    """Return a setting of this type, from a value or from a command line's text."""
    text = as_text(value)
    if typing.get_origin(kind) in (tuple, list):
        items = [] if text == "none" else text.split(",")
        return tuple(
            convert(name, item.strip(), typing.get_args(kind)[0]) for item in items
        )
    if kind is bool:
        return choose(
            f"value of {flag(name)}", text.lower(), {"true": True, "false": False}
        )
    try:
        converted = kind(text)
        if kind is str or math.isfinite(converted):
            return converted
    except ValueError:
        pass
    wanted = "a whole number" if kind is int else "a number"
    raise FewShotError(f"{flag(name)} needs {wanted}, not {text!r}.")
