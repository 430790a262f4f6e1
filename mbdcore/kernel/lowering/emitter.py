"""LLVM instructions written as text, several times as fast as llvmlite's builder makes them."""

from typing import Any, TypeAlias

from llvmlite import ir

WORD, FLAG, BYTE = ir.IntType(64), ir.IntType(1), ir.IntType(8)
ADDRESS = BYTE.as_pointer()

Value: TypeAlias = Any
"""One of llvmlite's values, or an `Instruction`."""
Word: TypeAlias = Any
"""A 64-bit `Value`, or an `int` where it is known already."""


class Instruction(ir.Value):  # type: ignore[misc]
    """As much of llvmlite's class as its blocks, passes and other instructions use."""

    opname = "text"

    def __init__(self, kind: Any, name: str, text: str) -> None:
        self.type, self.name, self._text = kind, name, text

    def __str__(self) -> str:
        return self._text

    def get_reference(self) -> str:
        return self.name

    def replace_usage(self, old: Value, new: Value) -> None:
        self._text = self._text.replace(old.get_reference(), new.get_reference())


def ref(value: Word) -> str:
    return str(value) if isinstance(value, int) else value.get_reference()


def typed(value: Word) -> str:
    return f"i64 {value}" if isinstance(value, int) else f"{value.type} {value.get_reference()}"


def constant(value: Word) -> Word:
    """An `int` for an integer constant, and any other value as it is."""
    is_known = isinstance(value, ir.Constant) and isinstance(value.constant, int)
    return int(value.constant) if is_known else value


def retyped(pointer: Value, kind: Any) -> Value:
    """LLVM's pointers have no types, but Numba asks llvmlite's for theirs."""
    return Instruction(kind, ref(pointer), "")


class Emitter:
    """Adds instructions where a builder stands."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder
        self.available: dict[str, Value] = {}
        """The results of pure instructions that dominate the builder's position, by their text."""
        self._count = 0

    def effect(self, text: str) -> None:
        self.builder._insert(Instruction(None, "", text))

    def result(self, kind: Any, text: str) -> Value:
        instruction = self._named(kind, text)
        self.builder._insert(instruction)
        return instruction

    def pure(self, kind: Any, text: str) -> Value:
        """For an instruction that gives the same each time, so that once is enough."""
        if (known := self.available.get(text)) is None:
            known = self.available[text] = self.result(kind, text)
        return known if known.type is kind else retyped(known, kind)

    def slot(self, kind: Any) -> Value:
        """Room on the stack, once for the whole function."""
        instruction = self._named(kind.as_pointer(), f"alloca {kind}")
        self.builder.function.entry_basic_block.instructions.insert(0, instruction)
        return instruction

    def load(self, kind: Any, pointer: Value, notes: str = "") -> Value:
        return self.result(kind, f"load {kind}, ptr {ref(pointer)}{notes}")

    def store(self, value: Word, pointer: Value, notes: str = "") -> None:
        self.effect(f"store {typed(value)}, ptr {ref(pointer)}{notes}")

    def moved(self, pointer: Value, count: Word, element: Any = BYTE) -> Value:
        if count == 0:
            return pointer
        return self.pure(ADDRESS, f"getelementptr {element}, ptr {ref(pointer)}, {typed(count)}")

    def add(self, a: Word, b: Word) -> Word:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return b if a == 0 else a if b == 0 else self.pure(WORD, f"add nsw {typed(a)}, {ref(b)}")

    def multiply(self, a: Word, b: Word) -> Word:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        return b if a == 1 else a if b == 1 else self.pure(WORD, f"mul nsw {typed(a)}, {ref(b)}")

    def if_less(self, a: Word, b: Word, then: Word, otherwise: Word) -> Word:
        if isinstance(a, int) and isinstance(b, int):
            return then if a < b else otherwise
        less = self.pure(FLAG, f"icmp slt {typed(a)}, {ref(b)}")
        return self.pure(WORD, f"select {typed(less)}, {typed(then)}, {typed(otherwise)}")

    def member(self, whole: Value, *path: int) -> Value:
        kind = whole.type
        for index in path:
            kind = kind.elements[index]
        return self.pure(kind, f"extractvalue {typed(whole)}, {', '.join(map(str, path))}")

    def aggregate(self, kind: Any, members: dict[str, Word]) -> Value:
        """A structure or array with these members, by their paths, and zeros elsewhere."""
        whole = Instruction(kind, "zeroinitializer", "")
        for path, member in members.items():
            whole = self.pure(kind, f"insertvalue {typed(whole)}, {typed(member)}, {path}")
        return whole

    def _named(self, kind: Any, text: str) -> Instruction:
        self._count += 1
        return Instruction(kind, f"%t-{self._count}", f"%t-{self._count} = {text}")
