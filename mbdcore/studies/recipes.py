"""From a model's name or a recipe to a configured model."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from mbdcore.errors import MbdError, unknown
from mbdcore.files import MOST_TOML_BYTES, existing_file, read_text, read_toml, validated
from mbdcore.model import Variant, configure, load_model, model_names
from mbdcore.studies.examples import shipped_recipes
from mbdcore.studies.schemas import RecipeFile

FILE_SUFFIXES = (".toml", ".fmu", ".ssp", ".ssd", ".py", ".urdf")


def locate(target: str | Path, folder: Path = Path()) -> str | Path:
    """A model's name, or the path of an existing file. A shipped recipe may go by its name."""
    name = str(target).strip()
    if isinstance(target, str) and name in model_names():
        return name
    path = folder / Path(name.replace("\\", "/")).expanduser()
    if path.suffix.lower() == ".xacro":
        raise MbdError(f"{path.name} is a xacro file. Expand it to a URDF with xacro first.")
    if path.suffix.lower() in FILE_SUFFIXES:
        return existing_file(path)
    if name in shipped_recipes():
        return shipped_recipes()[name]
    if path.is_file():
        raise MbdError(f"{path} is of no known kind: {', '.join(FILE_SUFFIXES)}.")
    nearby = [file.name for file in folder.glob("*.toml")]
    raise unknown("model", name, [*dict.fromkeys([*model_names(), *shipped_recipes()]), *nearby])


def is_system(path: Path) -> bool:
    if path.suffix.lower() != ".toml":
        return path.suffix.lower() in (".ssp", ".ssd")
    return not {"model", "bodies", "joints"} & {key.lower() for key in read_toml(path)}


def load_variant(
    target: str | Path, values: Mapping[str, object], check_rules: bool = True
) -> Variant:
    """`target` is as `locate` gives it. `values` take precedence over a recipe's."""
    if isinstance(target, str):
        return configure(load_model(target), values, check_rules)
    if target.suffix.lower() not in (".toml", ".urdf") or is_system(target):
        raise MbdError(f"{target.name} is not a model or a recipe.")
    if target.suffix.lower() == ".urdf" or "model" not in map(str.lower, read_toml(target)):
        recipe = RecipeFile(model="mechanism", set={"source": read_text(target, MOST_TOML_BYTES)})
    else:
        recipe = validated(RecipeFile, read_toml(target), target.name)
    try:
        # A value for a whole array must not undo one for an element that was given later.
        own = {name: value for name, value in recipe.set.items() if name not in values}
        variant = configure(load_model(recipe.model), {**own, **values}, check_rules)
        experiment = recipe.simulation.applied_to(variant.experiment)
    except MbdError as error:
        raise MbdError(f"{target.name}: {error}") from error
    summary = " ".join(recipe.description.split()) or variant.summary
    return replace(variant, name=target.stem, summary=summary, experiment=experiment)
