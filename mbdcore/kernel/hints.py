"""What a kernel can tell the optimiser. In plain Python, a hint does nothing."""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import lower_builtin, type_callable


def out_of_line() -> None:
    """Keep the kernel that calls this a function of its own.

    Inlined, a rare path takes registers from the common one, and has its constants set up there.
    """


def inline() -> None:
    """Make the kernel that calls this part of its callers, so that it sees their constant sizes."""


def keep_scalar() -> None:
    """Use no vector instructions in the kernel that calls this, which must be `out_of_line`.

    Where each operation waits for the last, moving values between lanes only adds to the wait.
    """


def _define(hint: Callable[[], None], attribute: str) -> None:
    def mark_function(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.function.attributes.add(attribute)
        return context.get_dummy_value()

    type_callable(hint)(lambda context: lambda: numba.types.none)
    lower_builtin(hint)(mark_function)


_define(out_of_line, "noinline")
_define(inline, "alwaysinline")
_define(keep_scalar, "noimplicitfloat")
