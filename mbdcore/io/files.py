"""Reading the text files that users write."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError

from mbdcore.errors import MbdError, unknown
from mbdcore.io.values import parse_real

MOST_TOML_BYTES = 16 * 2**20
# Statistical detection fails on a table whose only such character is a degree sign. EUC-KR is the
# common part of code page 949, which Western text is hardly ever valid in.
_ENCODINGS = ["utf-8", "euc-kr", "cp1252", "cp949"]


def existing_file(path: Path) -> Path:
    if path.is_file():
        return path
    if path.is_dir():
        raise MbdError(f"{path} is a folder, not a file.")
    siblings = [str(p) for p in path.parent.glob(f"*{path.suffix}")] if path.parent.is_dir() else []
    hint = str(unknown("file", str(path), siblings)).partition("'.")[2]
    raise MbdError(f"The file {path} does not exist.{hint if 'Did you' in hint else ''}")


def sized_file(path: Path, most_bytes: int) -> Path:
    if existing_file(path).stat().st_size > most_bytes:
        raise MbdError(f"{path.name} is larger than the limit of {most_bytes // 2**20} MiB.")
    return path


def encoding_of(data: bytes, likely: Sequence[str] = _ENCODINGS) -> str:
    """By a byte-order mark, the first of the `likely` ones that fits, or an XML declaration."""
    from bs4.dammit import UnicodeDammit

    return str(UnicodeDammit(data, user_encodings=likely).original_encoding)


def read_text(path: Path, most_bytes: int) -> str:
    likely = ["utf-8"] if path.suffix.lower() == ".urdf" else _ENCODINGS  # XML declares any other
    encoding = encoding_of(sized_file(path, most_bytes).read_bytes(), likely)
    text = path.read_text(encoding, errors="replace").removeprefix("\ufeff")
    if not text or text.isspace():
        raise MbdError(f"{path.name} is empty.")
    return text


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path, MOST_TOML_BYTES), path.name)


def toml_keys(path: Path) -> frozenset[str]:
    """Those at the top, in lower case. They tell a file's kind, which is asked many times."""
    return _top_keys(read_text(path, MOST_TOML_BYTES), path.name)


@lru_cache(maxsize=4)
def _top_keys(text: str, name: str) -> frozenset[str]:
    return frozenset(map(str.lower, parse_toml(text, name)))


def parse_toml(text: str, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        # The line is quoted, since what is wrong with it may be invisible, as a no-break space.
        place = re.search(r"at line (\d+)", str(error))
        line = ": " + repr(text.split("\n")[int(place[1]) - 1][:100]) if place else ""
        raise MbdError(f"{name} is not valid TOML: {error}{line}.") from None


class Section(BaseModel):
    """A table of a TOML file, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads the unquoted name `elbow.effort` as two nested tables."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def overridden(values: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """The later ones come last, so that a whole array's value cannot undo one for its element."""
    return {name: value for name, value in values.items() if name not in later} | dict(later)


Values = Annotated[dict[str, Any], AfterValidator(lambda table: dict(flattened(table)))]


class ExperimentSection(Section):
    stop: Any = None
    step: Any = None

    def times(self) -> dict[str, Any]:
        """Those that are stated, in seconds."""
        given = self.model_dump(include={"stop", "step"}, exclude_none=True)
        times = {name: parse_real(name, time, "s") for name, time in given.items()}
        for name in (name for name, time in times.items() if time <= 0):
            raise MbdError(f"{name} must be above 0, not {given[name]}.")
        return times

    def applied_to(self, default: Any) -> Any:
        return replace(default, **self.times())


_Listed = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)


class ReportSection(Section):
    """What a report opens with, as names or patterns. None leaves the choice to the report."""

    results: Annotated[list[str] | None, _Listed] = None
    plots: Annotated[list[Annotated[list[str], _Listed]] | None, _Listed] = None

    def names(self) -> list[str]:
        return [name for names in (self.results or [], *(self.plots or [])) for name in names]


Parsed = TypeVar("Parsed", bound=Section)


def validated(schema: type[Parsed], data: object, label: str) -> Parsed:
    """The data as a `schema`, or one message for the first thing wrong with it."""
    try:
        return schema.model_validate(data)
    except ValidationError as failure:
        errors = failure.errors()
    # A misspelt key is also a missing one, and the misspelling is the better message.
    error = min(errors, key=lambda error: error["type"] != "extra_forbidden")
    *parents, key = error["loc"] or ("the file",)
    place = "".join(f" #{p + 1}" if isinstance(p, int) else f".{p}" for p in parents).lstrip(".")
    where = f" in [{place}] of {label}" if place else f" in {label}"
    if error["type"] == "extra_forbidden":
        raise unknown("key", str(key), _keys(schema, parents), where)
    if error["type"] == "missing":
        raise MbdError(f"The key '{key}' is missing{where}.")
    reason = error["msg"].removeprefix("Value error, ").replace("a valid dictionary", "a table")
    reason = reason.partition(" or instance of")[0]
    raise MbdError(f"'{key}'{where}: {reason}{'' if reason.endswith(('.', '?')) else '.'}")


def _keys(schema: Any, path: list[int | str]) -> list[str]:
    """The keys of the table that lies at `path` below `schema`."""
    steps = iter(path)
    for step in steps:
        fields = {field.alias or name: field for name, field in schema.model_fields.items()}
        schema = fields[step].annotation
        while not hasattr(schema, "model_fields"):
            if getattr(schema, "__origin__", None) in (list, dict):
                next(steps)
            schema = [a for a in schema.__args__ if a is not type(None)][-1]
    return [field.alias or name for name, field in schema.model_fields.items()]
