"""Build hook: put the examples and recipes into the wheel, without anything built from them."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SOURCE_SUFFIXES = {".csv", ".dbc", ".py", ".toml", ".urdf"}


class ShipExamples(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        root = Path(self.root)
        for folder in ("examples", "fmus"):
            for file in (root / folder).rglob("*"):
                if file.suffix in SOURCE_SUFFIXES:
                    target = f"mbdcore/_shipped/{file.relative_to(root).as_posix()}"
                    build_data["force_include"][str(file)] = target
