"""The populations that predict, as fuzzy rules in the signals' units."""

import numpy as np

from ..core.scaling import SignalGroup
from ..core.types import Array
from ..networks.basis import Gates
from ..networks.rules import Rule, Rules
from .block import Block, regions_of
from .learned import LearnedDynamics

GUESSED_WINDOWS = 4000


def rules_of(dynamics: LearnedDynamics) -> Rules:
    targets, drivers = dynamics.network_signals
    signals = SignalGroup.joined(targets, drivers)
    return Rules(
        rule for block in dynamics.narx.blocks for rule in _rules(block, signals, len(targets))
    )


def _rules(block: Block, signals: SignalGroup, model_outputs: int) -> list[Rule]:
    own = np.array([*block.outputs, *(model_outputs + driver for driver in block.drivers)])
    names = [
        f"curve({signals.names[signal]})" if curve else signals.names[signal]
        for signal, curve in zip(own, block.curves, strict=True)
    ]
    ending = "[k+1], less its hidden states," if block.modes else "[k+1]"
    predicted = [name + ending for name in names[: len(block.outputs)]]
    x, y = own[block.window.signals()], list(block.outputs)
    regions = _guessed_regions(block) if block.regions is None else block.regions
    rules = []
    for number, moments in enumerate(regions):
        share = moments[0, 0]
        centre, squares = moments[1:].T / max(share, 1e-300)
        level, slopes = _local_model(block, number, centre)
        rule = Rule(
            inputs=block.window.labels(names),
            outputs=predicted,
            share=float(share),
            centre=signals.centre[x] + signals.spread[x] * centre,
            width=signals.spread[x] * np.sqrt((squares - centre**2).clip(0)),
            output=signals.centre[y] + signals.spread[y] * level,
            slopes=slopes * signals.spread[y] / signals.spread[x, None],
        )
        rules.append(rule)
    return sorted(rules, key=lambda rule: -rule.share)


def _local_model(block: Block, number: int, centre: Array) -> tuple[Array, Array]:
    """Its level and slopes. Where populations have no slopes of their own, the network's there."""
    basis, weights = block.basis, block.weights
    if isinstance(basis, Gates) and basis.local_linear:
        own = np.split(weights, len(basis))[number]
        return own[0] + centre @ own[1:], own[1:]
    at = centre[None]
    return basis.predict(at, weights)[0], basis.slopes(at, weights, len(centre))[0].T


def _guessed_regions(block: Block) -> Array:
    """Files before version 3 hold only the mean and the covariance of all the windows."""
    mean, rng = block.moments[0], np.random.default_rng(0)
    covariance = block.moments - np.outer(mean, mean)
    terms = rng.multivariate_normal(mean, covariance, GUESSED_WINDOWS, check_valid="ignore")
    return regions_of(block.basis, terms[:, 1:].clip(block.low, block.high))
