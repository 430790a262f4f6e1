"""A large model's IR in translation units, which other cores optimise while Numba goes on.

LLVM's time grows faster than a function's size, and it inlines whatever has one caller. So a large
function is compiled once, apart, and only the small ones are copied into each unit that calls them.
The cuts depend on the code alone, so the number of cores changes no bit of an FMU.
"""

import re
from collections.abc import Callable, Container, Iterable
from typing import Any

PART_PREFIX = "kernel."
"""Starts the name of each function that one unit defines and others may call."""
_LARGE_FUNCTION, _FULL_UNIT = 400, 6000  # in instructions, those of small callees included
_SYMBOL = re.compile(r'@"([^"]+)"')
_NODE = re.compile(r"!(\d+)")
# An exception's pickled details hold the source's path, and `except` needs only some address.
_DETAILS = re.compile(r'(?<=\* )@"\.const\.picklebuf[^"]*"(?=,)')
_RAISED = '@"raised" = internal constant [1 x i8] zeroinitializer'


class Units:
    def __init__(self, module: Any, deliver: Callable[[str], object], split: bool) -> None:
        self._module, self._deliver, self._split = module, deliver, split
        self._texts = {"raised": _RAISED}
        self._uses: dict[str, list[str]] = {"raised": []}
        self._sizes: dict[str, int] = {}
        self._large: set[str] = set()
        self._pending: list[str] = []
        self._pending_size = 0
        self.delivered: list[str] = []

    def add_function(self, name: str) -> None:
        """One of the model's own, as soon as it is lowered."""
        size = self._text(name).count("\n") + sum(self._sizes.get(n, 0) for n in self._uses[name])
        is_inlined = "alwaysinline" in self._module.get_global(name).attributes
        if is_inlined or size < _LARGE_FUNCTION or not self._split:
            self._sizes[name] = size
            return
        self._large.add(name)
        self._pending.append(name)
        self._pending_size += size
        if self._pending_size > _FULL_UNIT:
            self._flush()

    def finish(self, entries: dict[str, str]) -> str:
        """Deliver the rest, with these functions. Gives all as one module."""
        for name, text in entries.items():
            self._texts[name], self._uses[name] = text, _SYMBOL.findall(text)
        self._pending += entries
        self._flush()
        return self._module_of(entries, ())

    def _flush(self) -> None:
        text = self._module_of(self._pending, self._large)
        self.delivered.append(text)
        self._deliver(text)
        self._pending, self._pending_size = [], 0

    def _text(self, name: str) -> str:
        if name not in self._texts:
            text = self._texts[name] = _DETAILS.sub('@"raised"', str(self._module.get_global(name)))
            self._uses[name] = _SYMBOL.findall(text)[1:]
        return self._texts[name]

    def _module_of(self, roots: Iterable[str], apart: Container[str]) -> str:
        """The roots and all that they use. Of the functions apart, it has only the declarations."""
        names, parts = list(roots), []
        defined, seen = set(names), set(names)
        for name in names:
            text = self._text(name)
            if name in apart:
                text = text.replace("\n", " noinline nounwind\n", 1)
                if name not in defined:
                    parts.append(text.partition("\n")[0].replace("define", "declare", 1))
                    continue
            parts.append(text)
            names += [n for n in dict.fromkeys(self._uses[name]) if n not in seen]
            seen.update(self._uses[name])
        text = "\n".join(parts)
        text = _SYMBOL.sub(lambda m: f'@"{PART_PREFIX}{m[1]}"' if m[1] in apart else m[0], text)
        return "\n".join([text, *self._metadata(text)])

    def _metadata(self, text: str) -> Iterable[str]:
        nodes: dict[int, str] = {}
        wanted = set(map(int, _NODE.findall(text)))
        while wanted:
            number = wanted.pop()
            if number < len(self._module.metadata):
                nodes[number] = str(self._module.metadata[number])
                wanted |= set(map(int, _NODE.findall(nodes[number]))) - nodes.keys()
        return (nodes[number] for number in sorted(nodes))
