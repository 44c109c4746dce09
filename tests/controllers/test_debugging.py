import pytest
from mpcrbf.controllers.debugging import traced, wiring

from mpcrbf.controllers import MPC, PID

GAINS = {"kp": {"qc": 50}, "ki": {"qc": 20}, "kd": {"qc": 0}}


def test_a_compiled_step_can_be_traced_with_the_same_answer(cstr_model, compiling):
    controller, twin = PID(cstr_model, **GAINS), PID(cstr_model, **GAINS)
    assert controller.compile()
    for each in (controller, twin):
        each.reset([0.1], [103])
    with traced(controller) as trace:
        move = controller.step([0.1], {"CA": 0.11})
    assert move == twin.step([0.1], {"CA": 0.11})
    assert trace.values("wanted") == [103, move, move]  # the default, the law's, and as checked
    assert "_pid, in the law\n    wanted = [103.52]" in str(trace)
    with pytest.raises(KeyError, match=r"Written: .*wanted"):
        trace.values("wnated")

    statements = len(trace)
    assert controller.step([0.1], {"CA": 0.11}) == twin.step([0.1], {"CA": 0.11})
    assert (len(trace), controller.compiled) == (statements, True)


def test_a_step_stops_where_it_is_told_to(cstr_model):
    mpc, seen = MPC(cstr_model, 7), []
    mpc.reset([0.1], [103])

    def stop(event):
        if event.statement == "_advance":
            seen.append((event.writes["plan"].shape, mpc.solver_report.sweeps))

    with traced(mpc, stop):
        mpc.step([0.1], {"CA": 0.11})
    assert seen == [((7, 3), done) for done in range(mpc.solver_report.sweeps)]
    assert len(seen) > 1


def test_the_wiring_names_who_writes_and_who_reads(cstr_model):
    table = wiring(PID(cstr_model, **GAINS))
    assert table.loc["gains_now"].tolist() == [
        "the law",
        "local",
        ["_gains_now, in the law"],
        ["_pid, in the law"],
    ]
    assert table.loc["patience", "written_by"] == []
    assert "When, in the step" in table.loc["deciding", "read_by"]
