"""A sweep's problem and methods, from a TOML file and from options."""

import difflib
import tomllib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sparse_ae_jax import planted, settings
from sparse_ae_jax.fitting.defaults import METHODS

Fields = dict[str, Any]

PROBLEMS = {"mixture": planted.Mixture, "superposition": planted.Superposition}
_DEFAULT_WIDTHS = (16, 48, 128)
_KEYS = ("problem", "method", "steps", "runs", "seed", "record", "record_at")
_WORDS = {"true": True, "false": False, "none": None}


def read(path: Path) -> Fields:
    """The contents of a TOML file, with its keys spelt as in Python."""
    try:
        described = _respelt(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path} is not TOML in UTF-8: {error}") from None
    for key in described:
        _find(f"{path}: key", key, _KEYS)
    return described


def options(words: Sequence[str]) -> Fields:
    """`--width 16,64 --start=data` as fields.

    >>> options(["--width", "16,64", "--noise-kind=gaussian"])
    {'width': [16, 64], 'noise_kind': 'gaussian'}
    """
    found, rest = {}, iter(words)
    for word in rest:
        if not word.startswith("--"):
            raise ValueError(f"expected an option such as --width 16,64, got {word!r}")
        name, equals, text = word[2:].partition("=")
        text = text if equals else next(rest, "")
        if not text or text.startswith("--"):
            raise ValueError(f"--{name} needs a value")
        values = [_value(part.strip()) for part in text.split(",")]
        found[name] = values[0] if len(values) == 1 else values
    return _respelt(found)


def build(
    described: Fields, problem_name: str | None, method_names: str | None, given: Fields
) -> tuple[Any, Any]:
    """The problem and the method, or methods by name. Options in `given` override the file."""
    problem = _table("problem", described.get("problem", {}))
    listed = described.get("method", {})
    methods = [
        _table("method", each) for each in (listed if isinstance(listed, list) else [listed])
    ]
    if method_names:
        if len(methods) > 1:
            raise ValueError("the file lists several methods: leave out --method")
        methods = [methods[0] | {"name": name.strip()} for name in method_names.split(",")]
    names = [_find("method", each.pop("name", "NormSGD"), METHODS) for each in methods]
    labels = [str(each.pop("label", name)) for each, name in zip(methods, names, strict=True)]
    if len(set(labels)) < len(labels):
        raise ValueError("two methods have one name: give each a label")
    usual = "mixture" if names == ["NormSGD"] else "superposition"
    problem_kind = PROBLEMS[_find("problem", problem_name or problem.get("name", usual), PROBLEMS)]
    problem.pop("name", None)
    kinds = [METHODS[name] for name in names]
    for name in given:
        _find("option", name, {each for kind in (problem_kind, *kinds) for each in _names(kind)})

    built_problem = _construct(problem_kind, problem, given)
    if names == ["NormSGD"] and "width" not in methods[0] | given:
        methods[0] = {"width": _DEFAULT_WIDTHS, "start": ("data", "gaussian")} | methods[0]
    built = [_construct(kind, each, given) for kind, each in zip(kinds, methods, strict=True)]
    return built_problem, built[0] if len(built) == 1 else dict(zip(labels, built, strict=True))


def _construct(kind: type, from_file: Fields, given: Fields) -> Any:
    for name in from_file:
        _find(f"{kind.__name__}'s field", name, _names(kind))
    values = from_file | {name: value for name, value in given.items() if name in _names(kind)}
    for name, value in values.items():
        if isinstance(value, str | list):
            values[name] = _lowered(value)
    if "width" in _names(kind) and "width" not in values:
        raise ValueError(f"{kind.__name__} needs a width, such as --width 256")
    return kind(**values)


def _names(kind: type) -> list[str]:
    return [field.name for field in settings.fields(kind)]


def _table(key: str, value: Any) -> Fields:
    if not isinstance(value, dict | str):
        raise TypeError(f"{key} must be a table such as [{key}], got {value!r}")
    return dict(value) if isinstance(value, dict) else {"name": value}


def _find(what: str, name: Any, known: Iterable[str]) -> str:
    spellings = {each.lower(): each for each in sorted(known)}
    if str(name).lower() in spellings:
        return spellings[str(name).lower()]
    near = difflib.get_close_matches(str(name).lower(), spellings, n=1)
    hint = f"did you mean {spellings[near[0]]}?" if near else f"use {', '.join(spellings.values())}"
    raise ValueError(f"{what} {name!r} is unknown: {hint}")


def _value(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return _WORDS.get(text.lower(), text)


def _lowered(value: Any) -> Any:
    if isinstance(value, list):
        return [_lowered(item) for item in value]
    return value.lower() if isinstance(value, str) else value


def _respelt(value: Any) -> Any:
    if isinstance(value, dict):
        return {key.lower().replace("-", "_"): _respelt(item) for key, item in value.items()}
    return [_respelt(item) for item in value] if isinstance(value, list) else value
