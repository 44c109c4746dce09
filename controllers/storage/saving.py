"""Writing a controller file."""

from collections.abc import Collection, Mapping
from typing import Any

from mpcrbf.core.scaling import SignalGroup
from mpcrbf.models.model import Model
from mpcrbf.models.storage.model_file import model_document
from mpcrbf.reporting.files import PathLike

from ..network_law import Policy
from ..supervisor import Supervisor
from .schema import CONTROLLER_FILE, POLICY, written_settings, written_state


def write_controller(
    path: PathLike,
    kind: str,
    subject: object,
    settings: Mapping[str, Any],
    left_out: Collection[str],
    supervisor: Supervisor,
) -> None:
    document = CONTROLLER_FILE.document(
        controller=kind,
        settings=written_settings(settings),
        left_out=sorted(left_out),
        scalings=scalings_of(supervisor),
        subject=_written_subject(subject),
        state=written_state(supervisor.state),
    )
    CONTROLLER_FILE.write(path, document)


def scalings_of(supervisor: Supervisor) -> dict[str, list[float]]:
    """Each signal's centre and spread, on which the state depends. They follow from a plant's
    equations and from formulas, and so tell whether those are the same again."""
    estimator = supervisor.estimator
    groups = estimator.inputs, estimator.outputs, estimator.disturbances
    signals = SignalGroup.joined(*groups, supervisor.law.derived_signals)
    rows = zip(signals.names, signals.centre.tolist(), signals.spread.tolist(), strict=True)
    return {name: [centre, spread] for name, centre, spread in rows}


def _written_subject(subject: object) -> dict[str, Any]:
    if isinstance(subject, Model):
        return {"model": model_document(subject, readings=False)}
    if isinstance(subject, Policy):
        return {"policy": POLICY.write(subject)}
    return {"equations": type(subject).__name__}
