"""`mbd build`: FMU files from models and recipes."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mbdcore.errors import MbdError, unknown
from mbdcore.fmi.description import model_identifier
from mbdcore.fmi.export import NativeFmu
from mbdcore.host.files import check_destinations, recording_reads
from mbdcore.host.platforms import choose_platforms, usable_cores
from mbdcore.io.archives import write_archive
from mbdcore.model import Variant, model_names
from mbdcore.targets.examples import shipped_recipes
from mbdcore.targets.recipes import Target, file_suffixes, is_model, load_variant, locate

RUNTIMES = ("native", "python")


def build(
    target: Target,
    set: Mapping[str, object] | None = None,
    *,
    fmi: int = 2,
    platform: str | Sequence[str] = (),
    runtime: str = "native",
    output: str | Path | None = None,
    progress: Callable[[float], None] | None = None,
) -> list[Path]:
    """Build a model, a recipe, or every recipe in a folder, and give the files written.

    `output` is a file ending in .fmu, or a folder. By default a model's FMU goes into the current
    folder, and a recipe's beside the recipe.
    """
    if fmi not in (2, 3):
        raise MbdError(f"--fmi must be 2 or 3, not {fmi}.")
    if runtime not in RUNTIMES:
        raise unknown("runtime", runtime, RUNTIMES)
    if runtime == "python" and fmi == 3:
        raise MbdError("--runtime python builds FMI 2 only, so it cannot go with --fmi 3.")
    if runtime == "python" and platform:
        raise MbdError("--runtime python takes no --platform: PythonFMU's binaries all go in.")
    platforms = choose_platforms([platform] if isinstance(platform, str) else platform)
    sources, folder = _sources(target)
    with recording_reads() as read:
        variants = [load_variant(source, set or {}) for source in sources]
    paths = _destinations(variants, Path(output or folder))
    check_destinations(paths, read)
    for model in (variant.model for variant in variants if runtime == "python"):
        if model.name not in model_names():
            raise MbdError(
                f"--runtime python needs {model.name} as an installed plugin, since the FMU "
                "loads it by name. Install its package, or build the native runtime."
            )
    finished: list[Path] = []

    def write(variant: Variant, path: Path) -> None:
        if runtime == "python":
            from mbdcore.fmi.python_export import python_runtime_files

            write_archive(path, python_runtime_files(variant))
        else:
            write_archive(path, NativeFmu(variant, fmi).files(platforms))
        finished.append(path)
        if progress:
            progress(len(finished) / len(paths))

    # Recipes of one model wait for one compilation, so the first of each model goes first.
    models = [variant.model.name for variant in variants]
    order = sorted(range(len(models)), key=lambda i: models.index(models[i]) < i)
    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(lambda i: write(variants[i], paths[i]), order))
    return paths


def _sources(target: Target) -> tuple[Sequence[Target], Path]:
    if not isinstance(target, str | Path):
        return [target], Path()
    folder = Path(target)
    if not folder.exists() and folder == Path("fmus"):  # outside a checkout
        return list(shipped_recipes().values()), folder
    if folder.is_dir() and target not in model_names():
        suffixes = [suffix for suffix in file_suffixes() if suffix != ".py"]
        files = sorted(file for file in folder.iterdir() if file.suffix.lower() in suffixes)
        if recipes := [file for file in files if is_model(file)]:
            return recipes, folder
        raise MbdError(f"The folder {folder} holds no recipes.")
    source = locate(target)
    is_recipe = isinstance(source, Path) and source.suffix.lower() != ".py"
    is_own = is_recipe and source not in shipped_recipes().values()
    return [source], Path(source).parent if is_own else Path()


def _destinations(variants: Sequence[Variant], output: Path) -> list[Path]:
    if output.suffix.lower() == ".fmu" and not output.is_dir():
        if len(variants) > 1:
            raise MbdError(f"{len(variants)} FMUs cannot all go to {output}. Name a folder.")
        return [output]
    if output.is_file():
        raise MbdError(f"{output} is neither a folder nor named .fmu.")
    paths = [output / f"{model_identifier(variant)}.fmu" for variant in variants]
    taken: dict[str, Variant] = {}
    for variant, path in zip(variants, paths, strict=True):
        first = taken.setdefault(path.name.lower(), variant)  # some file systems ignore case
        if first is not variant:
            raise MbdError(f"'{first.name}' and '{variant.name}' would both be {path}. Rename one.")
    return paths
