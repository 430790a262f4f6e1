"""From what a user names to a configured model: a name, a recipe, a plugin's file or an object."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Protocol, TypeAlias, overload, runtime_checkable

from mbdcore.errors import MbdError, unknown
from mbdcore.io.files import existing_file, overridden, read_toml, toml_keys, validated
from mbdcore.model import Model, Variant, configure, load_model, model_names
from mbdcore.targets.examples import shipped_recipes
from mbdcore.targets.schemas import RecipeFile
from mbdcore.targets.scripts import is_model_script, load_script_model

FORMAT_GROUP = "mbdcore.formats"
"""An entry is named after a suffix, or `toml.KEY` for TOML files that have this key at the top.
It is a function from a file's path to a model's name and its values."""
_OWN_SUFFIXES = (".toml", ".fmu", ".ssp", ".ssd", ".py")
_MOST_BASES = 32


@runtime_checkable
class HasRecipe(Protocol):
    """An object that stands for a model with values, as a mechanism built in Python does."""

    def recipe(self) -> tuple[str, Mapping[str, object]]: ...


Target: TypeAlias = str | Path | Model | HasRecipe


@cache
def _formats() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=FORMAT_GROUP)}


def file_suffixes() -> list[str]:
    return [*_OWN_SUFFIXES, *(f".{name}" for name in _formats() if "." not in name)]


@overload
def locate(target: str | Path, folder: Path = ...) -> str | Path: ...
@overload
def locate(target: Target, folder: Path = ...) -> Target: ...
def locate(target: Target, folder: Path = Path()) -> Target:
    """A model's name, the path of an existing file, or an object as it is.

    A shipped recipe may go by its name.
    """
    if isinstance(target, Model | HasRecipe):
        return target
    name = str(target).strip()
    # A model has no dot in its name, and listing the models scans every installed package.
    if isinstance(target, str) and "." not in name and name in model_names():
        return name
    path = folder / Path(name.replace("\\", "/")).expanduser()
    package, _, member = str(path).rpartition("#")
    if package.lower().endswith(".ssp") and member.lower().endswith(".ssd"):
        return Path(f"{existing_file(Path(package))}#{member}")
    if path.suffix.lower() in file_suffixes():
        return existing_file(path)
    if name in shipped_recipes():
        return shipped_recipes()[name]
    if path.is_file():
        raise MbdError(f"{path} is of no known kind: {', '.join(file_suffixes())}.")
    nearby = [file.name for file in folder.glob("*.toml")]
    raise unknown("model", name, [*dict.fromkeys([*model_names(), *shipped_recipes()]), *nearby])


def is_system(target: Target) -> bool:
    """`target` is as `locate` gives it, here and below."""
    if not isinstance(target, Path):
        return False
    if target.suffix.lower() != ".toml":
        return target.suffix.lower() in (".ssp", ".ssd")
    if base := base_of(target):
        return is_system(base)
    keys = toml_keys(target)
    return "model" not in keys and not any(f"toml.{key}" in _formats() for key in keys)


def is_model(target: Target) -> bool:
    """Whether `load_variant` takes it. Otherwise it is a system, an FMU or a PythonFMU script."""
    if isinstance(target, Path) and target.suffix.lower() in (".fmu", ".py"):
        return target.suffix.lower() == ".py" and is_model_script(target)
    base = base_of(target)
    return is_model(base) if base else not is_system(target)


def own_recipe(path: Path) -> RecipeFile | None:
    """None for a file of another kind."""
    if path.suffix.lower() != ".toml" or "model" not in toml_keys(path):
        return None
    return validated(RecipeFile, read_toml(path), path.name)


def base_of(target: Target) -> Path | None:
    """The file that a recipe has as its model, which may be any target."""
    chain = [target] if isinstance(target, Path) else []
    while chain and (recipe := own_recipe(chain[-1])) and "." in recipe.model:
        if len(chain) > _MOST_BASES:
            raise MbdError(
                f"The models of {chain[0].name} form a circle, or are more than {_MOST_BASES}."
            )
        try:
            chain.append(Path(locate(recipe.model, chain[-1].parent)))
        except MbdError as error:
            raise MbdError(f"{chain[-1].name}: {error}") from error
    return chain[1] if chain[1:] else None


def load_variant(target: Target, values: Mapping[str, object], check_rules: bool = True) -> Variant:
    """`values` take precedence over a recipe's."""
    if isinstance(target, str | Model):
        model = load_model(target) if isinstance(target, str) else target
        return configure(model, values, check_rules)
    if isinstance(target, HasRecipe):
        name, own = target.recipe()
        return configure(load_model(name), overridden(own, values), check_rules)
    if target.suffix.lower() == ".py" and is_model_script(target):
        return configure(load_script_model(target), values, check_rules)
    recipe, base = _read_recipe(target), base_of(target)
    try:
        variant = load_variant(base or recipe.model, overridden(recipe.set, values), check_rules)
        experiment = replace(variant.experiment, **recipe.simulation.times())
    except MbdError as error:
        raise MbdError(f"{target.name}: {error}") from error
    if recipe.simulation.stop is not None:
        experiment = replace(experiment, until=None)
    summary = " ".join(recipe.description.split()) or variant.summary
    return replace(variant, name=target.stem, summary=summary, experiment=experiment)


def _read_recipe(path: Path) -> RecipeFile:
    """A file in a plugin's format counts as a recipe for its model."""
    if recipe := own_recipe(path):
        return recipe
    kinds = [path.suffix.lower().removeprefix(".")]
    if kinds == ["toml"]:
        kinds = [f"toml.{key.lower()}" for key in read_toml(path)]
    for kind in (kind for kind in kinds if kind in _formats()):
        name, values = _formats()[kind].load()(path)
        return RecipeFile(model=name, set=values)
    raise MbdError(f"{path.name} is not a model or a recipe.")
