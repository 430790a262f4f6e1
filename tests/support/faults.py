"""An FMU that misbehaves on request."""

import os
import time

from support.toys import out, par, toy

SEGFAULT, HANG, EXIT = 1, 2, 3
"""After EXIT come _Exit and abort."""
NOTED_HANG = 6
"""It first makes the file `hung`, by which a test knows that the step has begun."""


def faulty():
    """Its `fault` strikes in the step from the time `at` or, if that is negative, at once."""
    strike = """
        if (fault == 1) *(volatile int *)8 = 0;
        if (fault == 6) fclose(fopen("hung", "w"));
        for (volatile int forever = fault == 2 || fault == 6; forever;) {}
        if (fault == 3) exit(0);
        if (fault == 4) _Exit(0);
        if (fault == 5) abort();"""
    outputs = f"""int getpid(void); pid = getpid(); if (at < 0) {{ {strike} }}
        strcpy(word, s->time > 0.495 ? "late" : "early");"""
    variables = {"fault": par(0.0), "at": par(0.5), "pid": out(), "word": out(type="String")}
    return toy("faulty", variables, f"if (s->time > at - h / 2) {{ {strike} }}", outputs)


def wait_until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True
