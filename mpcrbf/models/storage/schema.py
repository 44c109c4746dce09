"""Version 2 of the model file.

The keywords below are the file's keys, and the quoted names are our attributes. Renaming an
attribute changes its quoted name, and no file. Changing a key, or what a value means, takes a new
version and a migration.
"""

from typing import Any

from ...core.scaling import SignalGroup
from ...core.signals import names_of
from ...core.system import Noise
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
from ..narx import Narx
from ..review import Attempt, ChannelReview, Review
from ..validation import Validation
from .codecs import (
    ARRAY,
    FLAG,
    NUMBER,
    TEXT,
    TEXT_BY_NAME,
    WHOLE,
    Codec,
    list_of,
    one_of,
    optional,
    part,
)

# ruff: noqa: C408 - entries are written as keywords throughout

VERSION = 2


class PhysicsNeededError(Exception):
    """A file holds no equations, only the outline of the plant that has them."""


SIGNALS = part(
    SignalGroup,
    names=("names", list_of(TEXT)),
    centre=("centre", ARRAY),
    spread=("spread", ARRAY),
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
MIXTURE = part(
    Mixture,
    shares=("shares", ARRAY),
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
    sharpness=("sharpness", ARRAY),
    trusted=("trusted", ARRAY),
    weights=("weights", ARRAY),
)
BLOCK = part(
    Block,
    outputs=("outputs", list_of(WHOLE)),
    drivers=("drivers", list_of(WHOLE)),
    window=("window", WINDOW),
    curves=(
        "curves",
        list_of(optional(part(Curve, knots=("knots", ARRAY), slopes=("slopes", ARRAY)))),
    ),
    basis=("basis", one_of(gates=(Gates, GATES), radial=(Radial, RADIAL))),
    weights=("weights", ARRAY),
    backbone=("backbone", ARRAY),
    low=("low", ARRAY),
    high=("high", ARRAY),
    moments=("moments", ARRAY),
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
    sensor=("sensor", ARRAY),
    process=("process", ARRAY),
    drift=("drift", ARRAY),
    load_pole=("load_pole", ARRAY),
    resolution=("resolution", ARRAY),
    gain=("gain", ARRAY),
    colour=("colour", ARRAY),
    colour_pole=("colour_pole", ARRAY),
    interval=("interval", ARRAY),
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
    calibration=("calibration", part(Calibration, ratios=("ratios", ARRAY))),
    objections=("objections", list_of(TEXT)),
)
VALIDATION = part(
    Validation,
    y=("y", ARRAY),
    run=("run", ARRAY),
    linear_run=("linear_run", ARRAY),
    horizon_errors=("horizon_errors", ARRAY),
    linear_horizon_errors=("linear_horizon_errors", ARRAY),
    correlations=("correlations", ARRAY),
    training_rows=("training_rows", ARRAY),
)
CHANNEL = part(
    ChannelReview,
    output=("output", WHOLE),
    driver=("driver", WHOLE),
    gain=("gain", ARRAY),
    dead_time=("dead_time", ARRAY),
    settling=("settling", optional(NUMBER)),
    sign_is_known=("sign_is_known", FLAG),
    turns_back=("turns_back", FLAG),
    samples=("samples", ARRAY),
    response=("response", ARRAY),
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
        if physics is None or _outline(physics) != outline:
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
        "states": list(names_of(plant.states)),
        "inputs": list(names_of(plant.inputs)),
        "outputs": list(names_of(plant.outputs)),
        "dt": plant.dt,
        "parameters": {signal.name: signal.nominal for signal in plant.parameters},
    }
