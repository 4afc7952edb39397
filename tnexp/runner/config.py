"""Reading experiments.yaml: inheritance, overrides, and validation before any work."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
)

from tnexp.errors import InputError, unknown
from tnexp.files import shipped

CONFIG_FILE = "experiments.yaml"
_NAME = re.compile(r"\w[\w.-]*")
MAX_RANK, _MOST_INDICES = 10_000, 1_000_000
_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"


class Settings(BaseModel):
    """A typed record of settings. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def _as_list(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


def _integers(value: Any, least: int, most: float) -> list[int]:
    """Accept 3, [2, 4], 1-12 and 1-4,8,12. A range's ends are checked before it is spelt out."""
    numbers: set[int] = set()
    for part in (part for item in _as_list(value) for part in str(item).split(",")):
        if not (span := re.fullmatch(r"\s*(\d{1,18})\s*(?:-\s*(\d{1,18})\s*)?", part)):
            raise ValueError(
                f"{part!r} is not a whole number from {least}, or a range such as 1-12"
            )
        first, last = int(span[1]), int(span[2] or span[1])
        if first < least:
            raise ValueError(f"must be greater than or equal to {least}, not {first}")
        if last > most:
            raise ValueError(f"{last:,} is past the limit of {most:,}")
        if not 0 <= last - first < _MOST_INDICES - len(numbers):
            raise ValueError(f"{part} does not rise, or makes over {_MOST_INDICES:,} numbers")
        numbers.update(range(first, last + 1))
    return sorted(numbers)


def is_stored(info: ValidationInfo) -> bool:
    """Whether these are the settings of a finished result, to which no limit on work applies."""
    return bool(info.context)


def _sizes(value: Any, info: ValidationInfo) -> list[int]:
    return _integers(value, 1, math.inf if is_stored(info) else MAX_RANK)


def _indices(value: Any) -> list[int]:
    """A lone number is a count: 3 means 0, 1 and 2."""
    if str(value).isdecimal():
        return list(range(*_integers(value, 1, _MOST_INDICES)))
    return _integers(value, 0, math.inf)


def _names(value: Any) -> list[Any]:
    if isinstance(value, str) and not Path(value).exists():
        value = [name.strip() for name in value.split(",")]
    return _as_list(value)


Count = Annotated[int, Field(ge=1)]
Whole = Annotated[int, Field(ge=0)]
_some = Field(min_length=1)
Sizes = Annotated[list[int], BeforeValidator(_sizes), _some]
Indices = Annotated[list[int], BeforeValidator(_indices), _some]
Names = Annotated[
    list[str], BeforeValidator(_names), _some, AfterValidator(lambda n: list(dict.fromkeys(n)))
]


def one_of(what: str, valid: Any) -> AfterValidator:
    """A validator for names, or for a mapping's keys, that must all be among `valid`."""

    def check(names: Any) -> Any:
        for name in names:
            if name not in valid:
                raise unknown(what, name, valid)
        return names

    return AfterValidator(check)


class _Loader(yaml.SafeLoader):
    """Keeps every value as the text that was written, for its setting's own type to read.

    YAML 1.1 would take 1:12 for 72, 010 for 8 and `no` for false. PyYAML also lets a repeated key
    replace the first in silence.
    """

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag in (_NULL, _MERGE)]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
    yaml_constructors = {
        tag: construct
        for tag, construct in yaml.SafeLoader.yaml_constructors.items()
        if tag is None or tag.endswith((":null", ":str", ":seq", ":map"))
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is repeated", key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _parse(text: str | bytes, source: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: {error.problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source}: {str(error).splitlines()[0]}") from None


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if both else value
    return merged


def _entries(path: Path, inherited: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Each experiment's settings. `extends` names one above it, or else an inherited one."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    document, entries = _parse(path.read_bytes(), path), dict[str, dict[str, Any]]()
    if not isinstance(document, dict):
        raise InputError(f"{path}: expected experiment names, each with its settings below it")
    for name, entry in document.items():
        if not _NAME.fullmatch(str(name)):
            raise InputError(f"{path}: {name!r} names files, so use only letters, digits and _.-")
        if not isinstance(entry, dict):
            raise InputError(f"{path}: {name}: expected settings as `key: value` lines")
        if "extends" in entry:
            base, bases = str(entry["extends"]), {**inherited, **entries}
            if base not in bases:
                raise InputError(f"{path}: {name}: extends an {unknown('experiment', base, bases)}")
            entry = _merged({**bases[base], "description": ""}, entry)
        entries[str(name)] = {key: value for key, value in entry.items() if key != "extends"}
    return entries


def validated[S: Settings](
    kind: type[S], entry: Mapping[str, Any], source: str, stored: bool = False
) -> S:
    try:
        return kind.model_validate(entry, context=stored)
    except ValidationError as errors:
        # A misspelt key also leaves one missing, and the former is the cause.
        error = min(errors.errors(), key=lambda e: e["type"] == "missing")
    place = [str(part) for part in error["loc"] if not isinstance(part, int)]
    problem = error["msg"].removeprefix("Value error, ")
    if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        problem = str(unknown("key", place.pop(), _keys(kind, place)))
    elif error["type"] not in ("missing", "value_error"):
        problem += f", not {error['input']!r}"
    raise InputError(": ".join([source, *filter(None, [".".join(place)]), problem]))


def _keys(kind: type[Settings], place: Sequence[str]) -> list[str]:
    """The keys that are valid at a place in the settings."""
    schema = node = kind.model_json_schema()
    for part in [*place, None]:
        node = node.get("anyOf", [node])[0]
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        if part is not None:
            node = (
                node["properties"][part] if "properties" in node else node["additionalProperties"]
            )
    return list(node["properties"])


class Config[S: Settings]:
    """The experiments of one file, all validated. `kinds` maps each `kind` to its record."""

    def __init__(self, path: Path | None, kinds: Mapping[str, type[S]]) -> None:
        self.path = path or (
            Path(CONFIG_FILE) if Path(CONFIG_FILE).exists() else shipped(CONFIG_FILE)
        )
        self._kinds, packaged = kinds, shipped(CONFIG_FILE)
        own = self.path.resolve() == packaged.resolve()
        self._entries = _entries(self.path, {} if own else _entries(packaged, {}))
        self.experiments = {
            name: self._build(entry, f"{self.path}: {name}")
            for name, entry in self._entries.items()
        }

    def _build(self, entry: Mapping[str, Any], source: str) -> S:
        if str(entry.get("kind")) not in self._kinds:
            problem = unknown("kind", entry.get("kind"), self._kinds)
            raise InputError(f"{source}: {problem}, or build on an experiment with `extends`")
        return validated(self._kinds[entry["kind"]], entry, source)

    def select(self, names: Sequence[str], overrides: Sequence[str] = ()) -> dict[str, S]:
        """The named experiments. Each KEY=VALUE applies to those of them that have the key."""
        for name in names:
            if name not in self.experiments:
                raise unknown("experiment", name, self.experiments)
        entries = {name: self._entries[name] for name in names}
        keys = {name: type(self.experiments[name]).model_fields for name in names}
        for override in overrides:
            key, equals, text = override.partition("=")
            if not equals:
                raise InputError(f"--set takes KEY=VALUE, not {override!r}")
            change, path = _parse(text, f"--set {key}"), key.strip().split(".")
            for part in reversed(path):
                change = {part: change}
            for name in [name for name in names if path[0] in keys[name]] or names:
                entries[name] = _merged(entries[name], change)
        return {name: self._build(entry, name) for name, entry in entries.items()}
