"""`read_data` on each layout, small and large, beside what one would write in pandas."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat, savemat
from timing import best, command_line, require, show

from mpcrbf import read_data

LOCAL = "%d.%m.%Y %H:%M:%S"


def log(rows):
    rng = np.random.default_rng(0)
    u = np.repeat(rng.uniform(30, 70, rows // 20).round(2), 20)
    y = pd.Series(u).ewm(alpha=0.2).mean().shift(fill_value=u[0]) + rng.normal(0, 0.1, rows)
    return pd.DataFrame(
        {"time": pd.date_range("2024-01-13", periods=rows, freq="s"), "u": u, "y": y.round(3)}
    )


def layouts(table, folder):
    """Each one's name and file, and its peer, which gives a table with y."""
    table.to_csv(path := folder / "wide.csv", index=False)
    yield "ISO times", path, partial(pd.read_csv, path, parse_dates=["time"])
    table.to_csv(path := folder / "local.csv", index=False, date_format=LOCAL)
    yield "local times", path, partial(pd.read_csv, path, parse_dates=["time"], date_format=LOCAL)

    changes = table[table.u.diff() != 0].reset_index(drop=True)
    pd.concat([table[["time", "y"]], changes[["time", "u"]]], axis=1).to_csv(
        pens := folder / "pens.csv", index=False
    )

    def merged():
        both = pd.read_csv(pens, parse_dates=["time", "time.1"])
        return pd.merge_asof(
            both[["time", "y"]], both[["time.1", "u"]].dropna(), left_on="time", right_on="time.1"
        )

    yield "a time for each tag", pens, merged
    tags = pd.concat([table[["time", "y"]].melt("time"), changes[["time", "u"]].melt("time")])
    tags.assign(quality=192).to_csv(listed := folder / "list.csv", index=False)

    def pivoted():
        rows = pd.read_csv(listed, parse_dates=["time"])
        return (
            rows[rows.quality == 192]
            .pivot(index="time", columns="variable", values="value")
            .ffill()
        )

    yield "a list of tags", listed, pivoted
    table.to_parquet(path := folder / "log.parquet")
    yield "Parquet", path, partial(pd.read_parquet, path)
    savemat(path := folder / "log.mat", {"time": table.index, "u": table.u, "y": table.y})
    yield "MATLAB", path, partial(loadmat, path, squeeze_me=True)


if __name__ == "__main__":
    for rows in (2000, 1_000_000):
        with tempfile.TemporaryDirectory() as scratch:
            for name, path, peer in layouts(log(rows), Path(scratch)):
                ours = partial(read_data, path, "u", "y", "time")
                require(np.allclose(ours().y[:, 0], peer()["y"]), name)
                show(f"{rows:,} rows, {name}", best(ours, 2), best(peer, 2))
            arguments = (
                Path(scratch, "list.csv"),
                "--inputs",
                "u",
                "--outputs",
                "y",
                "--out",
                scratch,
            )
            show(
                "  mpcrbf identify on the list",
                best(partial(command_line, "identify", *arguments), 1),
            )
