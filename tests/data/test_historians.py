"""Layouts, formats and times as historians and loggers export them."""

import zipfile
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from mpcrbf import Dataset, read_data

NAN = np.nan
START = datetime(2024, 3, 1, 8)
VALVE = {-3: 10.0, 4: 20.0, 11.2: 30.0, 23: 25.0}
HELD = [10] * 4 + [20] * 7 + [30] * 12 + [25] * 7
TEMP = 50.0 + np.arange(30)


@pytest.fixture
def read(tmp_path):
    def read(rows, *columns, **keywords):
        lines = [row if isinstance(row, str) else ",".join(map(str, row)) for row in rows]
        (tmp_path / "export.csv").write_text("\n".join(lines) + "\n")
        return read_data(tmp_path / "export.csv", *(columns or ("valve", "temp")), **keywords)

    return read


def stamp(seconds):
    return (START + timedelta(seconds=float(seconds))).isoformat(" ", "milliseconds")


def assert_is_the_test(data):
    assert (data.u[:, 0].tolist(), data.y[:, 0].tolist(), data.dt) == (HELD, TEMP.tolist(), 1)


def pens(time):
    changes = [(time(t), value) for t, value in VALVE.items()] + [("", "")] * 26
    return [(time(k), y, *change) for (k, y), change in zip(enumerate(TEMP), changes, strict=True)]


@pytest.mark.parametrize("time", [stamp, float])
@pytest.mark.parametrize(
    ("header", "name"),
    [
        (["Temp Time,temp,Valve Time,valve"], "Temp Time"),
        (["Temp Time,temp,Valve Time,valve"], "Valve Time"),
        (["Time,temp,Time,valve"], "Time"),
        (["Time,temp,Time,valve"], None),
        (["t1,temp,t2,valve"], "t1"),
        (["temp,,valve,", "Time,Value,Time,Value"], "Time"),
    ],
)
def test_each_tag_goes_by_its_own_times(read, header, name, time):
    assert_is_the_test(read(header + pens(time), time=name))


def test_times_may_follow_their_values(read):
    rows = [(y, t, u, changed) for t, y, changed, u in pens(stamp)]
    assert_is_the_test(read(["temp,at,valve,changed", *rows], time="at"))


@pytest.mark.parametrize("other", ["Batch time", "Time (min)", "T"])
def test_another_rising_column_is_nobodys_time(read, other):
    rows = [(k, u, k / 60, y) for k, (u, y) in enumerate(zip(HELD, TEMP, strict=True))]
    assert_is_the_test(read([f"Time (s),valve,{other},temp", *rows], time="Time (s)"))


def listed(good="Good"):
    rows = [("temp", k, y) for k, y in enumerate(TEMP)] + [
        ("valve", *pair) for pair in VALVE.items()
    ]
    return [[tag, stamp(t), value, good] for tag, t, value in rows]


@pytest.mark.parametrize("order", ["by tag", "by time", "newest first"])
@pytest.mark.parametrize("header", [["Tag,Timestamp,Value,Quality"], ["a,b,c,d"], []])
def test_a_list_of_tags_needs_no_pivot(read, header, order):
    rows = listed() + [["mode", stamp(k), "Auto", "Good"] for k in range(5)]
    if order != "by tag":
        rows.sort(key=lambda row: row[1], reverse=order == "newest first")
    assert_is_the_test(read(header + rows))


def test_tags_may_come_long_after_the_head_and_an_unknown_one_lists_the_others(read):
    rows = [
        "TagName,DateTime,Value,Units",
        *(("other", stamp(k), 1, "") for k in range(2500)),
        *listed("K"),
    ]
    assert_is_the_test(data := read(rows, "VALVE", "temp"))
    assert data.units == {"VALVE": "K", "temp": "K"}
    with pytest.raises(ValueError, match=r"Unknown tag 'level'. Known: 'other', 'temp', 'valve'"):
        read(rows, "valve", "level")
    with pytest.raises(ValueError, match="Pass value="):
        read(["a,b,c,d", *listed(192)])
    assert_is_the_test(read(["a,b,c,d", *listed(192)], value="c", quality="d"))


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("Quality", "Good", "Bad_CommFailure"),
        ("Status", 192, 0),
        ("Quality", 0, 1),
        ("IsGood", True, False),
    ],
)
def test_bad_rows_are_missing_and_end_a_hold(read, column, good, bad):
    rows = listed(good)
    rows[7][2:] = rows[32][2:] = 0, bad
    data = read([f"Tag,Time,Value,{column}", *rows])
    assert_array_equal(data.y[:, 0], np.where(TEMP == 57, NAN, TEMP))
    assert_array_equal(data.u[:, 0], np.where(np.array(HELD) == 30, NAN, HELD))
    assert f"'temp' left out for their quality: 1 '{bad}'" in " ".join(data.notes)


def test_the_commonest_code_is_kept_unless_the_good_ones_are_named(read):
    rows = listed(24)
    for row in rows[:3] + rows[30:]:
        row[3] = 192
    rows[3][3] = 216
    header = ["Tag,Time,Value,Quality"]
    assert np.isfinite(read(header + rows).y[4:]).all()
    assert (
        np.isfinite(read(header + rows, good=[192, "216"]).y[:, 0]).tolist()
        == [True] * 4 + [False] * 26
    )
    with pytest.raises(ValueError, match=r"Every value of 'valve' is of bad quality \(4 '192'\)"):
        read(header + rows, good=24)


def test_in_a_wide_table_a_quality_belongs_to_the_signal_before_it(read):
    rows = [(k, "Fail", 50 + k, "Bad" if k == 2 else "Good") for k in range(4)]
    data = read(["valve,Pump status,temp,temp quality", *rows])
    assert_array_equal(np.hstack([data.u, data.y]).T, [[0, 1, 2, 3], [50, 51, NAN, 53]])


@pytest.mark.parametrize("time", ["t", None])
def test_an_input_is_held_if_it_is_logged_on_change_but_not_across_an_outage(read, time):
    def table(valve):
        return read(["t,valve,temp", *zip(range(30), valve, TEMP, strict=True)], time=time)

    assert_is_the_test(table([u if k in (0, 4, 11, 23) else "" for k, u in enumerate(HELD)]))
    for dense in (HELD, np.sin(TEMP)):
        for lost in (range(8, 28), (3, 15, 16)):
            with_gaps = [NAN if k in lost else u for k, u in enumerate(dense)]
            np.testing.assert_allclose(
                table(["" if np.isnan(u) else u for u in with_gaps]).u[:, 0], with_gaps
            )


@pytest.mark.parametrize("separator", ["\t", ","])
def test_labview_headers_are_not_samples_in_any_segment(read, separator):
    def segment(rows):
        head = [
            "Channels|2||",
            "Samples|15|15|",
            "Y_Unit_Label|%|K|",
            "X0|0|0|",
            "Delta_X|1.0|1.0|",
        ]
        names = ["***End_of_Header***|||", "X_Value|valve|temp|Comment"]
        return ["|", *head, *names, *(f"|{HELD[k]}|{TEMP[k]}" for k in rows)]

    lines = ["LabVIEW Measurement|", "Writer_Version|2", "***End_of_Header***|"]
    lines += segment(range(15)) + segment(range(15, 30))
    assert_is_the_test(data := read([line.replace("|", separator) for line in lines], 1, 2))
    assert (data.units, data.time_unit) == ({"valve": "%", "temp": "K"}, "s")


FRAME = pd.DataFrame(
    {"valve": HELD, "temp": TEMP}, index=pd.date_range(START, periods=30, freq="s")
)
FRAMES = {
    "dated": FRAME,
    "zoned": FRAME.tz_localize("Europe/Berlin"),
    "durations": FRAME.set_axis(FRAME.index - START),
    "nullable": FRAME.convert_dtypes(),
    "text": FRAME.astype(str),
    "counted": FRAME.reset_index(drop=True),
    "our own": Dataset(HELD, TEMP, 1, ["valve"], ["temp"]).to_frame(),
    "list": pd.DataFrame(listed(), columns=["tag", "time", "value", "quality"]).astype(
        {"tag": "category", "time": "datetime64[ns]"}
    ),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_a_dataframe_and_its_parquet_file(kind, tmp_path):
    FRAMES[kind].to_parquet(tmp_path / "log")
    for given in (FRAMES[kind], tmp_path / "log"):
        assert_is_the_test(read_data(given, "valve", "temp"))


def test_matlab_vectors_matrices_and_structures(tmp_path):
    days = 739_312 + np.arange(30) / 86400
    variables = {
        "t": days,
        "run": {"valve": HELD},
        "both": np.column_stack([HELD, TEMP]),
        "gain": 2,
        "poles": [1, 2],
    }
    savemat(path := tmp_path / "log.mat", variables, do_compression=True)
    assert_is_the_test(read_data(path, "run.valve", "both.1", time="t"))
    with pytest.raises(ValueError, match=r"length 30 .* Unknown column 'poles'"):
        read_data(path, "poles", "both.1")
    path.write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(400))
    with pytest.raises(ValueError, match="'-v7'"):
        read_data(path, 0, 1)


def test_a_strict_workbook_names_the_remedy(tmp_path):
    FRAME.to_excel(tmp_path / "usual.xlsx")
    names = {
        b"schemas.openxmlformats.org/spreadsheetml/2006": b"purl.oclc.org/ooxml/spreadsheetml",
        b"schemas.openxmlformats.org/officeDocument/2006": b"purl.oclc.org/ooxml/officeDocument",
    }
    with (
        zipfile.ZipFile(tmp_path / "usual.xlsx") as usual,
        zipfile.ZipFile(tmp_path / "strict.xlsx", "w") as strict,
    ):
        for member in usual.namelist():
            text = usual.read(member)
            for pair in names.items():
                text = text.replace(*pair)
            strict.writestr(member, text)
    with pytest.raises(ValueError, match=r"Strict Open XML.*Save it as"):
        read_data(tmp_path / "strict.xlsx", "valve", "temp")


@pytest.fixture
def timed(read):
    """The valve counts the rows."""
    return lambda times, **keywords: read(
        ["t,valve,temp", *((t, k, k) for k, t in enumerate(times))], time="t", **keywords
    )


@pytest.mark.parametrize("day", ["", "2024-03-01 ", "01.03.2024 "])
def test_an_impossible_time_is_left_out(timed, day):
    data = timed(
        [day + clock for clock in ("11:13:00", "11:14:00", "10:75:00", "11:16:00", "11:17:00")]
    )
    assert_array_equal(data.u[:, 0], [0, 1, NAN, 3, 4])


def test_named_zones_leave_no_gap_in_spring(timed):
    clocks = ["01:40:00 CET", "01:50:00 CET", "03:00:00 CEST", "03:10:00 CEST"]
    times = [f"2024-03-31 {clock}" for clock in clocks]
    assert timed(times).u[:, 0].tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="zones CET and XYZ"):
        timed([time.replace("CEST", "XYZ") for time in times])


def test_an_input_keeps_its_place_after_the_hour_that_repeats(read):
    local = [f"2024-10-27 0{hour}:{minute}0:00" for hour in (1, 2, 2, 3) for minute in range(6)]
    rows = [("temp", t, k) for k, t in enumerate(local)] + [
        ("valve", local[k], k) for k in (0, 9, 13, 20)
    ]
    assert (
        read(["tag,time,value", *rows]).u[:, 0].tolist() == [0] * 9 + [9] * 4 + [13] * 7 + [20] * 4
    )


def two_fields(first, count, step=10, wrap=10**9):
    return ["{:02}:{:02}".format(*divmod((first + step * k) % wrap, 60)) for k in range(count)]


@pytest.mark.parametrize(
    ("times", "form", "dt"),
    [
        (two_fields(0, 500), "mm:ss", 10),
        (two_fields(0, 50), "%M:%S", 10),
        (two_fields(0, 50), "hh:mm", 600),
        (two_fields(3500, 50, wrap=3600), None, 10),
        (two_fields(480, 50), None, 600),
        (two_fields(0, 144), None, 600),
        (two_fields(1400, 50, wrap=1440), None, 600),
        (["59:59.0", "59:59.5", "00:00.0", "00:00.5"], None, 0.5),
        (["061 23h58", "061 23h59", "062 00h00"], "%j %Hh%M", 60),
        (45363 + np.arange(9) / 144, None, 600),
        (np.round(45363 + np.arange(900) * 5 / 86400, 5), None, 5),
        (45363 + np.arange(9) / 4, "serial", 21600),
        (45363 + np.arange(9) * 0.05, None, 0.05),
        (45363 + np.arange(9) / 60, "number", pytest.approx(1 / 60)),
    ],
)
def test_the_step_is_right(timed, times, form, dt):
    data = timed(times, format=form)
    assert (data.dt, data.u[:, 0].tolist()) == (dt, list(range(len(times))))


@pytest.mark.parametrize("count", [50, 200])
def test_minutes_and_seconds_that_could_be_hours_and_minutes_are_refused(timed, count):
    with pytest.raises(ValueError, match="format='hh:mm' or format='mm:ss'"):
        timed(two_fields(0, count))


@pytest.mark.parametrize("title", ["temp Quality", "temp_Q", "temp (Quality)", "Quality"])
@pytest.mark.parametrize(("good", "bad"), [("Good", "Bad"), (192, 0)])
def test_a_quality_is_found_away_from_its_signal(read, title, good, bad):
    rows = [(50 + k, k, bad if k == 2 else good) for k in range(4)]
    assert_array_equal(read([f"temp,valve,{title}", *rows]).y[:, 0], [50, 51, NAN, 53])


def test_a_measured_quality_discards_nothing_and_good_needs_a_column(read):
    data = read(["valve,temp,temp quality", *((k, k, 95 + k % 3) for k in range(7))])
    assert np.isfinite(data.y).all()
    assert "differ in quality" in " ".join(data.notes)
    with pytest.raises(ValueError, match="no column of quality"):
        read(["valve,temp", "1,2", "3,4"], good=192)


def test_an_input_on_a_narrow_deadband_is_held_throughout(read):
    valve = np.cumsum(np.random.default_rng(0).choice([0, 1], 400, p=[0.2, 0.8]))
    rows = [("temp", stamp(k), k) for k in range(400)]
    rows += [("valve", stamp(k), valve[k]) for k in np.flatnonzero(np.diff(valve, prepend=-1))]
    assert read(["tag,time,value", *rows]).u[:, 0].tolist() == valve.tolist()


@pytest.mark.parametrize("header", ["Time,valve,temp,Stored", "Stored,valve,temp,Time"])
def test_another_time_at_the_other_end_of_the_row_is_ignored(read, header):
    times = {"Time": stamp, "Stored": lambda k: stamp(3 * k)}
    first, *_, last = header.split(",")
    rows = [(times[first](k), HELD[k], TEMP[k], times[last](k)) for k in range(30)]
    assert_is_the_test(read([header, *rows], time="Time"))
