"""Version 3 of the model file.

The keywords below are the file's keys, and the quoted names are our attributes. Renaming an
attribute changes its quoted name, and no file. Changing a key, or what a value means, takes a new
version and a migration.
"""

from typing import Any

from ...core.scaling import SignalGroup
from ...core.signals import names_of
from ...core.system import Noise
from ...core.types import Array
from ...data.window import Window
from ...networks.basis import Gates
from ...networks.curve import Curve
from ...networks.mixture import Mixture
from ...networks.novelty import Density
from ...networks.radial import Radial
from ...networks.spares import Spares
from ..block import Block
from ..calibration import Calibration
from ..contents import ModelContents
from ..equation_plant import EquationPlant
from ..hybrid import HybridDynamics
from ..learned import LearnedDynamics
from ..modes import Modes
from ..narx import Narx
from ..review import Attempt, ChannelReview, Review
from ..validation import Runs, Validation
from .codecs import (
    ARRAY,
    FLAG,
    NON_NEGATIVE,
    NUMBER,
    POSITIVE,
    TEXT,
    TEXT_BY_NAME,
    WHOLE,
    WITH_GAPS,
    Codec,
    list_of,
    one_of,
    optional,
    part,
)

# ruff: noqa: C408 - entries are written as keywords throughout

VERSION = 3


class PhysicsNeededError(Exception):
    """A file holds no equations, only the outline of the plant that has them."""


SIGNALS = part(
    SignalGroup,
    names=("names", list_of(TEXT)),
    centre=("centre", ARRAY),
    spread=("spread", POSITIVE),
    low=("low", ARRAY),
    high=("high", ARRAY),
)
WINDOW = part(
    Window,
    output_lags=("output_lags", list_of(WHOLE)),
    driver_lags=("driver_lags", list_of(WHOLE)),
    delays=("delays", list_of(WHOLE)),
    filters=("filters", list_of(list_of(NUMBER))),
)
GATES = part(
    Gates,
    shape=("shape", ARRAY),
    inputs=("inputs", WHOLE),
    local_linear=("local_linear", FLAG),
)
RADIAL = part(
    Radial,
    shape=("shape", ARRAY),
    profile=("profile", TEXT),
    normalised=("normalised", FLAG),
    degree=("degree", WHOLE),
)
BASIS = one_of(gates=(Gates, GATES), radial=(Radial, RADIAL))
MIXTURE = part(
    Mixture,
    shares=("shares", POSITIVE),
    means=("means", ARRAY),
    covariances=("covariances", ARRAY),
)
DENSITY = part(
    Density,
    mixture=("mixture", MIXTURE),
    typical=("typical", NUMBER),
    rare=("rare", NUMBER),
)
SPARES = part(
    Spares,
    centres=("centres", ARRAY),
    sharpness=("sharpness", NON_NEGATIVE),
    trusted=("trusted", ARRAY),
    weights=("weights", ARRAY),
)
MODES = part(
    Modes,
    transition=("transition", ARRAY),
    gains=("gains", ARRAY),
    effect=("effect", ARRAY),
)


def _block(backbone: Array, outputs: tuple[int, ...], **others: Any) -> Block:
    """An output with no channel has a backbone of no rows, whose width JSON cannot hold."""
    backbone = backbone if backbone.size else backbone.reshape(0, len(outputs))
    return Block(backbone=backbone, outputs=outputs, **others)


BLOCK = part(
    _block,
    outputs=("outputs", list_of(WHOLE)),
    drivers=("drivers", list_of(WHOLE)),
    window=("window", WINDOW),
    curves=(
        "curves",
        list_of(optional(part(Curve, knots=("knots", ARRAY), slopes=("slopes", ARRAY)))),
    ),
    basis=("basis", BASIS),
    weights=("weights", ARRAY),
    backbone=("backbone", ARRAY),
    low=("low", ARRAY),
    high=("high", ARRAY),
    moments=("moments", ARRAY),
    regions=("regions", optional(ARRAY)),
    modes=("modes", optional(MODES)),
)
NARX = part(
    Narx,
    blocks=("blocks", list_of(BLOCK)),
    inputs=("inputs", WHOLE),
    window=("window", WINDOW),
    low=("low", ARRAY),
    high=("high", ARRAY),
    density=("density", DENSITY),
    offset=("offset", ARRAY),
    spares=("spares", optional(SPARES)),
)
NOISE = part(
    Noise,
    sensor=("sensor", POSITIVE),
    process=("process", NON_NEGATIVE),
    drift=("drift", NON_NEGATIVE),
    load_pole=("load_pole", NON_NEGATIVE),
    resolution=("resolution", NON_NEGATIVE),
    gain=("gain", POSITIVE),
    colour=("colour", NON_NEGATIVE),
    colour_pole=("colour_pole", NON_NEGATIVE),
    interval=("interval", POSITIVE),
)
LEARNED = dict(
    inputs=("inputs", SIGNALS),
    outputs=("outputs", SIGNALS),
    disturbances=("disturbances", SIGNALS),
    dt=("dt", NUMBER),
    stable=("stable", FLAG),
    narx=("narx", NARX),
    mixture=("mixture", MIXTURE),
    noise=("noise", NOISE),
    calibration=("calibration", part(Calibration, ratios=("ratios", POSITIVE))),
    objections=("objections", list_of(TEXT)),
)
RUNS = part(
    Runs,
    y=("y", WITH_GAPS),
    run=("run", WITH_GAPS),
    linear_run=("linear_run", WITH_GAPS),
    training_rows=("training_rows", WITH_GAPS),
)
VALIDATION = part(
    Validation,
    errors=("errors", WITH_GAPS),
    linear_errors=("linear_errors", WITH_GAPS),
    horizon_errors=("horizon_errors", WITH_GAPS),
    linear_horizon_errors=("linear_horizon_errors", WITH_GAPS),
    correlations=("correlations", WITH_GAPS),
    samples=("samples", WHOLE),
    runs=("runs", optional(RUNS)),
)
CHANNEL = part(
    ChannelReview,
    output=("output", WHOLE),
    driver=("driver", WHOLE),
    gain=("gain", WITH_GAPS),
    dead_time=("dead_time", WITH_GAPS),
    settling=("settling", optional(NUMBER)),
    sign_is_known=("sign_is_known", FLAG),
    turns_back=("turns_back", FLAG),
    samples=("samples", ARRAY),
    response=("response", WITH_GAPS),
)
ATTEMPT = part(
    Attempt,
    outputs=("outputs", list_of(WHOLE)),
    kind=("kind", TEXT),
    populations=("populations", WHOLE),
    parameters=("parameters", WHOLE),
    score=("score", NUMBER),
    chosen=("chosen", FLAG),
)
REVIEW = part(
    Review, channels=("channels", list_of(CHANNEL)), attempts=("attempts", list_of(ATTEMPT))
)


def model_schema(kind: type[ModelContents], physics: EquationPlant | None = None) -> Codec:
    """`physics` is the plant that a hybrid model is given on reading."""

    def given_plant(outline: dict[str, Any]) -> EquationPlant:
        if physics is None or _outline(physics) != outline | {"states": sorted(outline["states"])}:
            raise PhysicsNeededError(outline)
        return physics

    learned = part(LearnedDynamics, **LEARNED)
    hybrid = part(
        HybridDynamics,
        **LEARNED,
        physics=("plant", Codec(_outline, given_plant)),
        mismatch=("mismatch", SIGNALS),
    )
    dynamics = one_of(learned=(LearnedDynamics, learned), hybrid=(HybridDynamics, hybrid))
    entries = dict(
        time_unit=("time_unit", TEXT),
        units=("units", TEXT_BY_NAME),
        lead=("lead", FLAG),
        notes=("notes", list_of(TEXT)),
        seed=("seed", WHOLE),
        dynamics=("dynamics", dynamics),
        validation=("validation", VALIDATION),
        review=("review", REVIEW),
    )
    return part(kind, **entries, baseline=("baseline", optional(part(kind, **entries))))


def _outline(plant: EquationPlant) -> dict[str, Any]:
    return {
        "states": sorted(plant.state_names),
        "inputs": list(names_of(plant.inputs)),
        "outputs": list(names_of(plant.outputs)),
        "dt": plant.dt,
        "parameters": {signal.name: signal.nominal for signal in plant.parameters},
    }
