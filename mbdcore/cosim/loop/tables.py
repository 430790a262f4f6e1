"""The loop's data: everything it reads and writes is in one `Engine`."""

from typing import Annotated, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from mbdcore.kernel.jit import Floats, Integers
from mbdcore.kernel.records import Array, Fields, Struct, zeros

# Why the loop returned, or what a part of it tells its caller.
(
    GOING,
    PAUSED,  # at the stop time, or at a timed change
    FINISHED,  # the models say that their event is over
    TERMINATED,  # a component asked for it
    HALTED,
    CALL_FAILED,
    DISCARDED,
    NOT_FINITE,
    UNSOLVED,
    STALLED,  # step control has stayed near the shortest step for too long
    SUSPECT,  # a connection grows or chatters as a faulty coupling would
    REJECTED,  # to be tried again with a shorter step
    ASKED,  # a paced run lets Python in, between two communication steps
) = range(13)

# How a block is stepped: once, again from saved states until it agrees, or once and then solved in
# FMI 3's event mode.
PLAIN, REPEATED, EVENT_MODE = range(3)

# Rows of `Engine.outputs`: the last step's result, the value at the present time, the one before.
NEXT, NOW, BEFORE = range(3)
# Rows of `Engine.inputs`.
VALUE, SLOPE = range(2)
# Rows of `Engine.samples`, which holds input series and integer mappings.
KEY, SAMPLE = range(2)
# Rows of `Engine.secants`.
RESIDUALS, RESULTS = range(2)
# Rows of `Engine.histograms`, whose bins split each doubling of the nanoseconds evenly.
STEP_TIME, LATENESS = range(2)
BINS_PER_OCTAVE, OCTAVES = 32, 42

# How a transfer's values are stored on the FMU's side. DIRECT ones need no conversion.
DIRECT, FLOAT32, INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, FLAG8, FLAG32, SLOPES = range(12)
# A slot holds a number or, since a double cannot, the very bits of a 64-bit integer.
NUMBER, SIGNED_BITS, UNSIGNED_BITS = range(3)
# Where a link finds its value: the source before its step, after it, at the very time at which the
# target samples it, or in an input file.
LAGGING, AHEAD, SAMPLED, SERIES = range(4)
# Where a component's steps end: at the common points, only at those that end a frame, or on a grid.
COMMON, FRAMES, OWN_GRID = range(3)
# Places in `Stepper.answers`, for fmi3DoStep and fmi3UpdateDiscreteStates.
NEEDS_UPDATE, TERMINATE, EARLY_RETURN, STATES_CHANGED, HAS_NEXT_EVENT = range(5)


class Grid(Struct):
    """The times (origin + count stride) / denominator. Whole numbers keep decimal times exact."""

    origin: float
    stride: float
    denominator: float
    count: float
    next: float
    following: float  # found a step early, so that no step waits for the division
    step: float


class Clock(Struct):
    """A frame is a communication step. Sample instants and an input's corners may divide it into
    several common steps, and components on their own grids may end within those.
    """

    time: float
    end: float
    common_start: float
    common_end: float
    frame_end: float
    stop: float
    earliest_stop: float  # from when on the run ends once its models have finished
    pause: float
    slack: float  # times that are closer than this are the same
    step: float
    min_step: float
    max_step: float
    tolerance: float
    last_error: float
    spare_steps: float  # how many more step control may take than it has earned
    termination_time: float
    base: Grid
    output: Grid
    steps: int
    rejected: int
    sweeps: int
    next_jump: int
    next_corner: int
    rows_written: int
    rows_read: int
    next_row: int  # the place in the ring
    calling: int  # the `number` of the component whose code is running, or 0
    failed_component: int
    failed_block: int
    failed_link: int
    nanoseconds: int  # the address of the function that reads the wall clock
    tester: int  # the address of the function that injects faults and checks assertions, or 0
    tester_tables: int
    iterative: bool
    controlled: bool
    can_reject: bool
    extrapolates: bool
    has_output_grid: bool
    has_one_grid: bool  # the output grid is the base grid
    has_breakpoints: bool  # of any kind, that divide frames
    keeps_states: bool  # a state from before the present step may still be restored
    terminating: bool
    halt: bool


class Stepper(Struct):
    """A component: its present step, the addresses of its functions, and its part of each table."""

    start: float
    end: float
    size: float
    last_size: float
    reached: float
    grid: Grid
    number: int  # its place in the system, from 1
    handle: int
    step: int
    save: int
    restore: int
    state: int
    enter_event: int
    update: int
    enter_step: int
    fmi: int
    status: int  # FMI's, of the call that failed
    schedule: int
    # Ranges of transfers: inputs, outputs that every step gets, and those that only a row needs.
    first_set: int
    first_get: int
    first_extra: int
    last_transfer: int
    # Of links: wires, then input series.
    first_link: int
    first_series: int
    last_link: int
    first_slot: int
    last_slot: int
    nanoseconds: int
    due: bool
    sampled: bool
    ends_common_steps: bool
    variable_step: bool
    answers: Annotated[NDArray[np.uint8], 8]  # where FMI 3 writes its booleans


class Transfer(Struct):
    """One call that sets or gets variables of one type, in slots from `first` on."""

    function: int
    references: int
    reference_count: int
    value_count: int
    first: int
    storage: int
    buffer: int


class Link(Struct):
    """A wire or an input series. `source` and `target` are slots."""

    gain: float
    offset: float
    # The input at both ends of its step, before any gain, and the source after the last one.
    first_used: float
    last_used: float
    continues_at: float  # when a series goes on from `last_used`, or NaN
    previous: float
    previous_change: float
    previous_size: float
    debt: float  # the integral of what the input has missed
    low: float
    high: float
    seen_range: float  # rejected steps included
    worst_error: float
    squared_error: float
    energy: float
    source: int
    target: int
    component: int  # of the source
    timing: int
    source_coding: int
    target_coding: int
    partner: int  # the slot of the other signal of its power bond, or -1
    first_sample: int
    last_sample: int
    cursor: int
    injection: int  # the number of its first fault, from 1, or 0
    adds: bool
    ramp: bool
    continuous: bool
    plain: bool  # its value passes unchanged
    delayed: bool  # by a sampled component, which is no error of the coupling
    watched: bool
    repays: bool


class Watch(Struct):
    """What a link in a feedback path has done so far. A swing goes from one extreme to the next."""

    first: float
    integral: float  # of its change from the first value
    squared_integral: float
    # Growth. A stage lasts until the fastest rate has doubled.
    fastest: float
    stage_rate: float
    changes: float
    curvatures: float
    stage_steps: int
    streak: int
    streak_steps: int
    flips: int
    growth_alarm: float  # the streak that ends the loop
    # The error that comes again within a few steps, which that of a jump does not.
    last_error: float
    earlier_error: float  # the largest before the last, fading
    lasting_error: float
    # Swings
    origin: float
    extreme: float
    last_swing: float
    swing_steps: int
    last_swing_steps: int
    swings: int
    # Chatter
    like_swings: int
    least_like_swing: float
    chatter: float  # the largest swing that was kept up
    alarm: float  # chatter above this, and above a tenth of the range, ends the loop
    # A swelling oscillation, whose swings set records on either side in turn.
    records: int
    record_side: float
    first_record: float
    last_record: float
    delay_gain: float  # the logarithm of what a delay of one step could have added since the first


class Block(Struct):
    """Components from `first` on that are stepped together."""

    first: int
    last: int
    method: int
    first_unknown: int
    last_unknown: int


class Unknown(Struct):
    """An output whose value at the end of a step its block solves for."""

    guess: float
    weight: float
    residual: float
    value: float
    magnitude: float
    relaxation: float
    slot: int
    continuous: bool


class Bond(Struct):
    spurious: float
    exchanged: float
    scale: float
    recent: float
    effort: int
    flow: int


class RealTime(Struct):
    """Times of the wall clock are in nanoseconds. `now` and `wait` are addresses of functions."""

    start: float
    step_start: float
    answered: float  # when Python was last let in
    now: int
    wait: int
    spin: int
    wall_start: int
    released: int
    began: int
    timed_steps: int
    overruns: int
    stalls: int
    most_overruns: int
    take_lock: int  # of the interpreter, if a step is to hold it throughout
    give_lock: int
    on: bool
    waits: bool
    stepping: bool
    behind: bool
    asked: bool  # another thread has work for this one
    worst: Annotated[Integers, 2]


class Engine(NamedTuple):
    clock: Array[Clock]
    components: Array[Stepper]
    transfers: Array[Transfer]
    links: Array[Link]
    watches: Array[Watch]
    """One for each link."""
    blocks: Array[Block]
    unknowns: Array[Unknown]
    bonds: Array[Bond]
    outputs: Floats
    inputs: Floats
    samples: Floats
    jumps: Floats
    """The times at which an input from a file jumps. Frames end on them."""
    corners: Floats
    """Other times that a step must not pass over."""
    secants: Floats
    """Anderson's history: (RESIDUALS or RESULTS, iteration, unknown)."""
    recorded: Integers
    conversions: Array[Link]
    """For the columns, `target`, of the system's own connectors."""
    finished: Integers
    """The slots of the outputs that say that an event is over."""
    rows: Floats
    """A ring of result rows, time first."""
    realtime: Array[RealTime]
    histograms: Integers
    step_times: Integers
    """The nanoseconds of the first frames, for as many as it has room."""


def empty_engine() -> Engine:
    """With nothing to step, but of the type that the loop is compiled for."""
    table, times, slots = np.zeros((2, 0)), np.zeros(0), np.zeros(0, np.int64)
    return Engine(
        clock=zeros(Clock, 1),
        components=zeros(Stepper, 0),
        transfers=zeros(Transfer, 0),
        links=zeros(Link, 0),
        watches=zeros(Watch, 0),
        blocks=zeros(Block, 0),
        unknowns=zeros(Unknown, 0),
        bonds=zeros(Bond, 0),
        outputs=table,
        inputs=table,
        samples=table,
        jumps=times,
        corners=times,
        secants=np.zeros((2, 0, 0)),
        recorded=slots,
        conversions=zeros(Link, 0),
        finished=slots,
        rows=table,
        realtime=zeros(RealTime, 1),
        histograms=np.zeros((2, BINS_PER_OCTAVE * OCTAVES), np.int64),
        step_times=slots,
    )


Item = TypeVar("Item", bound=Struct)


def fields(record: Item) -> Item:
    """A record whose fields plain Python can name as kernels do."""
    return cast(Item, Fields(cast(np.void, record)))
