"""Models by name, from the entry-point group `mbdcore.models`."""

from importlib.metadata import EntryPoint, entry_points

from mbdcore.errors import MbdError, unknown
from mbdcore.model.declaration import Model

GROUP = "mbdcore.models"


def model_names() -> list[str]:
    """The installed models. No plugin is imported."""
    return sorted(entry_points(group=GROUP).names)


def load_model(name: str) -> Model:
    """Import one model. What is wrong with another plugin does not matter here."""
    candidates = list(entry_points(group=GROUP, name=name))
    if not candidates:
        raise unknown("model", name, model_names())
    if len(candidates) > 1:
        origins = " and ".join(sorted(map(_origin, candidates)))
        raise MbdError(f"The model '{name}' is registered by {origins}. Uninstall all but one.")
    broken = f"The model '{name}' from {_origin(candidates[0])} is broken"
    try:
        model = candidates[0].load()
    except (Exception, SystemExit) as error:
        raise MbdError(f"{broken}: {type(error).__name__}: {error}") from error
    if not isinstance(model, Model):
        raise MbdError(f"{broken}: it is a {type(model).__name__}, not a Model.")
    if model.name != name:
        raise MbdError(f"{broken}: it calls itself '{model.name}'.")
    return model


def _origin(entry: EntryPoint) -> str:
    return f"{entry.dist.name if entry.dist else 'an unnamed package'} ({entry.value})"
