"""Checking a run notebook's parameters, which papermill passes on unchecked."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from itertools import dropwhile
from typing import Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator


class Parameters(BaseModel):
    """The base of each run notebook's parameters: subclass it and annotate them.

    Values are read according to their annotations, and unknown names are refused.

    >>> class Settings(Parameters):
    ...     shuffle: bool
    ...     rate: float
    ...     sizes: list[int]
    >>> Settings.check({"shuffle": "false", "rate": "1e-3", "sizes": "[1,2]"})
    Settings(seed=0, shuffle=False, rate=0.001, sizes=[1, 2])
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    seed: int = 0

    @classmethod
    def check(cls, values: Mapping[str, Any]) -> Self:
        """Return the parameters, or raise a ValueError that lists everything wrong with them."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            raise ValueError(explain(error, cls.model_fields, "parameter")) from None

    @field_validator("seed")
    @classmethod
    def _seed_suits_every_generator(cls, seed: int) -> int:
        if not 0 <= seed < 2**32:
            raise ValueError("Input should be from 0 to 4294967295")
        return seed

    @field_validator("*", mode="wrap")
    @classmethod
    def _read_as_meant(cls, value: Any, validate: Any) -> Any:
        errors: list[ValueError] = []
        for reading in _readings(value):
            try:
                result = validate(reading)
            except ValidationError as error:
                errors.append(error)
            else:
                if not (isinstance(reading, bool) and type(result) in (int, float)):
                    return result
                errors.append(ValueError("Input should be a valid integer or number"))
        # A complaint about one item of a list says more than "should be a list".
        raise errors[min(1, len(errors) - 1) if _bracketed(value) else 0]


def _bracketed(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(("[", "{"))


def _readings(value: Any) -> Iterator[Any]:
    """What a value from the command line may mean, most literal first."""
    yield value
    if isinstance(value, str) and value:
        with suppress(ValueError):
            value = parse_yaml(value)
            yield value
    if isinstance(value, list):
        yield [str(item) if isinstance(item, int | float) else item for item in value]
    elif isinstance(value, str | int | float) and not _bracketed(value):
        yield from (str(value), [value], [str(value)])


def unknown(name: str, known: Iterable[str], kind: str) -> str:
    """Say that a name is unknown, and what may have been meant."""
    known = list(known)
    close = get_close_matches(name.lower(), known, n=1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    return f"Unknown {kind} {name!r}.{guess} The {kind}s are: {', '.join(known)}."


def explain(error: ValidationError, known: Iterable[str], kind: str) -> str:
    """One plain line for each of pydantic's complaints."""
    lines = []
    for problem in error.errors():
        name = str(problem["loc"][0]) if problem["loc"] else ""
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            lines.append(unknown(name, known, kind))
        elif problem["type"] == "missing":
            lines.append(f"The {kind} {name!r} is missing.")
        elif name:
            lines.append(f"The {kind} {name!r} cannot take {problem['input']!r}. {message}.")
        else:
            lines.append(message)
    return "\n".join(lines)


def given(namespace: Mapping[str, Any], known: Iterable[str]) -> dict[str, Any]:
    """The parameters among a notebook's variables, misspelt ones included.

    Papermill assigns its values straight after the `parameters` cell, and variables keep the order
    in which they were made. So the parameters end at the next import, class or function.
    """
    known = {*known, "record"}
    found = {name: value for name, value in namespace.items() if name in known}
    for name, value in dropwhile(lambda item: item[0] not in known, namespace.items()):
        if name in known or name.startswith("_"):
            continue
        if not isinstance(value, str | int | float | list | dict | None):
            break
        found[name] = value
    found.pop("record", None)
    return found


def request_key(notebook: str, values: Mapping[str, Any]) -> str:
    """A short digest of what a notebook was asked to do, wherever its record was to go."""
    asked = {name: value for name, value in values.items() if name != "record"}
    text = json.dumps([notebook, asked], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


class _Loader(yaml.SafeLoader):
    """YAML with numbers and truth values as in JSON, in which a repeated key is an error.

    Standard YAML reads `1e-3` as text, `010` as eight and `no` as false, and keeps the last of two
    equal keys.
    """

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
        return super().construct_mapping(node, deep)


_WHOLE = r"-?(0|[1-9][0-9]*)"
_SCALARS = {
    "null": r"null|Null|NULL|None|~|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": _WHOLE,
    "float": _WHOLE + r"(\.[0-9]+)?([eE][-+]?[0-9]+)?",
}
for _tag, _pattern in _SCALARS.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


def parse_yaml(text: str | bytes) -> Any:
    """Read YAML, or raise a ValueError that names the line at fault."""
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        problem = re.sub(r'in "<\w+ string>", ', "at ", str(error))
        hint = "Check that line and the one before. YAML allows no tabs or no-break spaces there."
        scanning = isinstance(error, yaml.scanner.ScannerError)
        raise ValueError(f"{problem}\n{hint}" if scanning else problem) from None
