"""Reading experiments.yaml: inheritance, overrides, and validation before any work."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from tnexp.errors import InputError, unknown
from tnexp.files import shipped

FILE = "experiments.yaml"
_NAME = re.compile(r"\w[\w.-]*")
_LONGEST_RANGE = 1_000_000


class Settings(BaseModel):
    """A typed record of settings. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def _as_list(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


def integers(value: Any) -> list[Any]:
    """Accept 3, [2, 4], 1-12 and 1-4,8,12."""
    numbers: list[Any] = []
    for item in _as_list(value):
        if isinstance(item, bool):
            raise ValueError(f"{item} is not a number")
        for part in item.split(",") if isinstance(item, str) else [item]:
            if span := re.fullmatch(r"\s*(\d+)\s*-\s*(\d+)\s*", str(part)):
                if not 0 <= int(span[2]) - int(span[1]) < _LONGEST_RANGE:
                    raise ValueError(f"{part} is not a rising range of at most a million numbers")
                numbers += range(int(span[1]), int(span[2]) + 1)
            else:
                numbers.append(part)
    return numbers


def _names(value: Any) -> list[Any]:
    if isinstance(value, str) and not Path(value).exists():
        value = [name.strip() for name in value.split(",")]
    return _as_list(value)


_some = Field(min_length=1)
_rising = AfterValidator(lambda numbers: sorted(set(numbers)))
Positives = Annotated[list[Annotated[int, Field(ge=1)]], BeforeValidator(integers), _some, _rising]
Indices = Annotated[
    list[Annotated[int, Field(ge=0)]],
    # A lone number is a count: 3 means 0, 1 and 2.
    BeforeValidator(lambda value: integers(f"0-{value - 1}" if type(value) is int else value)),
    _some,
    _rising,
]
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
    """PyYAML lets a repeated key replace the first in silence."""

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


S = TypeVar("S", bound=Settings)


def validated(kind: type[S], entry: Mapping[str, Any], source: str) -> S:
    try:
        return kind.model_validate(entry)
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


class Config(Generic[S]):
    """The experiments of one file, all validated. `kinds` maps each `kind` to its record."""

    def __init__(self, path: Path | None, kinds: Mapping[str, type[S]]) -> None:
        self.path = path or (Path(FILE) if Path(FILE).exists() else shipped(FILE))
        self._kinds, packaged = kinds, shipped(FILE)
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
