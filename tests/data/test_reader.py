import zipfile
from datetime import datetime, time, timedelta

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from openpyxl import Workbook

from mpcrbf import read_data
from mpcrbf.data.reading import source

NAN = np.nan
CLEAN = "t,flow,temp\n0,1.5,-20.25\n2,1250.5,21\n4,3.5,22.5\n6,4.5,23\n"
FLOW, TEMP = [1.5, 1250.5, 3.5, 4.5], [-20.25, 21, 22.5, 23]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, *args, encoding="utf-8", **keywords):
        path = tmp_path / "log.csv"
        path.write_bytes(text.encode(encoding))
        return read_data(path, *(args or ("flow", "temp")), **keywords)

    return read


def log(times, header="t"):
    """Flow counts the rows."""
    return f"{header},flow,temp\n" + "".join(f"{t},{k},{k / 2}\n" for k, t in enumerate(times))


def stamps(count, start="2024-03-12 23:58", form="%Y-%m-%d %H:%M:%S", step=60):
    first = datetime.fromisoformat(start)
    return [(first + timedelta(seconds=step * k)).strftime(form) for k in range(count)]


def noted(data, words):
    return words in " ".join(data.notes)


SAVED_AS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "padded": "  " + CLEAN.replace(",", "    ").replace("\n", " \n  "),
    "padded with commas": EUROPEAN.replace(";", "  "),
    "commented header": "# " + CLEAN.replace(",", " "),
    "semicolons": EUROPEAN,
    "thousands points": EUROPEAN.replace("1250", "1.250"),
    "thousands spaces": EUROPEAN.replace("1250", "1\u00a0250"),
    "thousands commas": CLEAN.replace("1250.5", '"1,250.5"'),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "brackets": CLEAN.replace("-20.25", "(20.25)"),
    "titles": "Reactor 2, north\nExported,2024-01-31\nInterval,2\n\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "groups": "When,Values,\n" + CLEAN,
    "units": CLEAN.replace("temp\n", "temp\ns,m3/h,K\n"),
    "dashes for units": CLEAN.replace("temp\n", "temp\n-,-,-\n"),
    "empty rows": CLEAN.replace("\n4", "\n\n,,\n \n4") + ",,\n,,",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "names": CLEAN.replace("t,flow,temp", "T , Flow ,TEMP (K)"),
    "totals": CLEAN + "Total,1260,46.25\nEnd of report\n",
}


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize(
    ("columns", "keywords"), [(("flow", "temp"), {"time": "t"}), ((1, 2), {"dt": 2})]
)
def test_a_file_as_people_save_it_gives_the_clean_result(read, form, columns, keywords):
    data = read(SAVED_AS[form], *columns, **keywords)
    assert (data.u[:, 0].tolist(), data.y[:, 0].tolist(), data.dt) == (FLOW, TEMP, 2)
    assert data.inputs[0].lower() == "flow"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["T °C", "Débit m³/h", "µS", "Füllhöhe", "€", "‰"])
def test_encodings(read, encoding, name):
    data = read(CLEAN.replace("temp", name), "flow", name, "t", encoding=encoding)
    assert data.y[:, 0].tolist() == TEMP


def test_names_positions_and_units(read):
    text = "Time [min], Flow ,7,Temp,temp\n,m3/h,-,°C,K\n0,1,2,3,4\n1,5,6,7,8\n"
    data = read(text, ["flow", "7"], "3", "time", disturbances="temp")
    assert (data.inputs, data.outputs, data.disturbances) == (("flow", "7"), ("Temp",), ("temp",))
    assert np.hstack([data.u, data.y, data.d]).tolist() == [[1, 2, 3, 4], [5, 6, 7, 8]]
    assert (data.units, data.time_unit) == ({"flow": "m3/h", "Temp": "°C", "temp": "K"}, "min")


def test_a_first_row_with_a_status_is_not_a_header(read):
    data = read("Bad,NULL\n1,2\n3,4\n", 0, 1)
    assert (data.inputs, data.outputs, data.dt) == (("column 0",), ("column 1",), 1)
    assert_array_equal(data.y[:, 0], [NAN, 2, 4])


def test_status_words_become_nan_and_are_counted(read):
    data = read("flow,temp,by\nI/O Timeout,1,a\nON,Bad,a\n,,a\noff,Bad,a\n2,inf,a\n3,4,a\n5,6,a\n")
    assert_array_equal(data.u[:, 0], [NAN, 1, NAN, 0, 2, 3, 5])
    assert_array_equal(data.y[:, 0], [1, NAN, NAN, NAN, NAN, 4, 6])
    assert noted(data, "Missing values in 'temp': 4 (2 'Bad', 1 'inf', 1 empty)")


def test_blocks_join_up(read, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_CELLS", 1)
    text = log(stamps(300)).replace(",150,", ",Bad,") + "Total,1,1\n"
    data = read(text, time="t")
    assert_array_equal(data.u[:, 0], np.where(np.arange(300) == 150, NAN, np.arange(300)))


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ("flow;temp\n1.234;5\n2.345;6\n", ",", 1234),
        ("flow;temp\n1.234;5\n2.345;6\n", ".", 1.234),
        ("flow\ttemp\n1,234\t5\n2,345\t6\n", ",", 1.234),
        ("flow\ttemp\n1,234\t5\n2,345\t6\n", ".", 1234),
    ],
)
def test_an_ambiguous_number_needs_the_decimal_mark(read, text, decimal, value):
    with pytest.raises(ValueError, match=r"'1[.,]234' in column 'flow'.*decimal="):
        read(text)
    assert read(text, decimal=decimal).u[0, 0] == value


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%y %I:%M:%S %p",
        "%d.%m.%Y %H:%M:%S",
        "%d-%b-%y %H:%M:%S",
        '"%b %d, %Y %H:%M"',
        "%Y%m%d%H%M%S",
        "%H:%M:%S",
    ],
)
def test_timestamps_across_midnight(read, form):
    data = read(log(stamps(5, form=form)), time="t")
    assert (data.u[:, 0].tolist(), data.dt, data.time_unit) == ([0, 1, 2, 3, 4], 60, "s")
    assert data.notes == ()


def test_date_and_clock_columns(read):
    text = log(stamps(12, form="%d/%m/%Y,%H:%M:%S"), "Date,Clock")
    data = read(text, time=["Date", "Clock"])
    assert (data.u[:, 0].tolist(), data.dt) == (list(range(12)), 60)
    with pytest.raises(ValueError, match=r"time=\[date, clock\]"):
        read(text, time="Date")


def test_a_timestamp_split_by_padding(read):
    data = read(log(stamps(5)).replace(",", "  "), time="t")
    assert (data.u[:, 0].tolist(), data.dt) == ([0, 1, 2, 3, 4], 60)


def test_a_title_above_numbers_separated_by_spaces_is_not_a_header(read):
    numbers = "  1.0  2.0  3.0\n  4.0  5.0  6.0\n  7.0  8.0  9.0\n"
    data = read("Column data (u1,u2,y).\n(y is moved by 8 samples)\n\n" + numbers, [0, 1], 2)
    assert (data.outputs, data.y[:, 0].tolist()) == (("column 2",), [3, 6, 9])
    assert noted(data, "Rows skipped above the data: 2")
    assert read("Feed flow  Heat  Top temp\n\n" + numbers, 0, 2).outputs == ("Top temp",)
    with pytest.raises(ValueError, match=r"4 names.*3 cells"):
        read("feed steam level temp\n" + numbers, 0, 2)


def test_padded_names_with_spaces(read):
    data = read("t  Flow rate  Temp (K)\n0  1  2\n1  3  4\n", "flow rate", "temp", "t")
    assert (data.u[:, 0].tolist(), data.y[:, 0].tolist()) == ([1, 3], [2, 4])


def test_overlapping_exports_merge(read):
    data = read(log(range(20)) + log(range(30)), time="t")
    assert data.u[:, 0].tolist() == list(range(30))
    assert noted(data, "repeat a time: 20, of which 0 with other values")


def rows_of(*rows):
    return "t,flow,temp\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("newest_first", [False, True])
def test_a_step_between_rows_that_share_the_first_time_survives(read, newest_first):
    rows = [(0, 0, 20), (0, 50, 20), (1, 50, 21), (2, 50, 22), (4, 50, 24), (5, 50, 25)]
    data = read(rows_of(*(rows[::-1] if newest_first else rows)), time="t")
    assert_array_equal(data.u[:, 0], [0, 50, 50, 50, NAN, 50, 50])
    assert_array_equal(data.y[:, 0], [20, 20, 21, 22, NAN, 24, 25])
    assert noted(data, "the first at 0. Kept the earlier row too")
    assert noted(data, "Gaps: 1, the first at sample 4")


@pytest.mark.parametrize(
    ("times", "flow", "dt", "expected", "added"),
    [
        ([0, 1, 4, 4, 5, 6], [0, 0, 0, 9, 9, 9], None, [0, 0, NAN, 0, 9, 9, 9], True),
        ([0, 0, 1, 2, 3, 4], [0, 9, 9, 9, 9, 8], 2, [0, 9, 9, 8], True),
        ([0, 0, 0, 1, 2], [0, "", 9, 9, 9], None, [0, 9, 9, 9], True),
        ([0, 0, 1, 2, 3], [0.1, 9.1, 8.9, 9, 9.2], None, [0.1, 9.1, 8.9, 9, 9.2], True),
        ([0, 1, 2, 2, 3], [0, 0, 0, 9, 9], None, [0, 0, 9, 9], False),
        ([0, 0, 1, 2, 3], [9, 9.1, 8.9, 9, 9.2], None, [9.1, 8.9, 9, 9.2], False),
        ([0, 0, 1, 2], [9, 9, 9, 0], None, [9, 9, 0], False),
    ],
    ids=["after a gap", "with dt", "three rows", "noisy", "in the middle", "noise", "output only"],
)
def test_the_row_before_a_step_is_added_only_where_needed(read, times, flow, dt, expected, added):
    temp = [19] + [20] * (len(times) - 1)
    data = read(rows_of(*zip(times, flow, temp, strict=True)), time="t", dt=dt)
    assert_array_equal(data.u[:, 0], expected)
    assert noted(data, "Kept the earlier row too") == added


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("time", ["t", None])
@pytest.mark.parametrize(("every", "first"), [(5, 0), (5, 3), (1200, 1100)])
def test_a_lab_value_on_every_nth_row_is_nan_between(read, every, first, time, separator):
    lab = np.full(3000, NAN)
    lab[first::every] = np.arange(3000)[first::every]
    rows = [(2 * k, k % 7, "" if np.isnan(value) else int(value)) for k, value in enumerate(lab)]
    data = read(rows_of(*rows).replace(",", separator), time=time, dt=None if time else 2)
    assert_array_equal(data.y[:, 0], lab)
    assert (data.dt, data.u[:, 0].tolist()) == (2, [k % 7 for k in range(3000)])


def test_day_and_month(read):
    text = log(stamps(4, "2024-02-01 23:58", "%d/%m/%Y %H:%M"))
    with pytest.raises(ValueError, match=r"'01/02/2024'.*dayfirst="):
        read(text, time="t")
    assert len(read(text, time="t", dayfirst=True)) == 4
    assert len(read(text, time="t", dayfirst=False)) == 4 + 30 * 1440
    assert len(read(text.replace("/", "."), time="t")) == 4
    assert read(log(stamps(4, "2024-02-01", "%d/%m/%Y %H:%M")), time="t").dt == 60
    with pytest.raises(ValueError, match=r"'13/03/2024'.*Pass dayfirst=True"):
        read(log(stamps(4, form="%d/%m/%Y %H:%M")), time="t", dayfirst=False)


@pytest.mark.parametrize("zones", [("+02:00", "+01:00"), ("", "")])
@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M:%S"])
def test_the_end_of_summer_time(read, zones, form):
    before, after = (stamps(12, f"2024-10-27 0{hour}:00", form, 600) for hour in (1, 2))
    data = read(log([t + zones[0] for t in before] + [t + zones[1] for t in after]), time="t")
    assert (data.u[:, 0].tolist(), data.dt) == (list(range(24)), 600)


@pytest.mark.parametrize(
    ("times", "flow", "note"),
    [
        ([4, 3, 2, 1], [3, 2, 1, 0], "newest first"),
        ([0, 1, 3, 2, 4, 5], [0, 1, 3, 2, 4, 5], "Sorted"),
        ([0, 1, 2, 5, 6], [0, 1, 2, NAN, NAN, 3, 4], "filled with NaN: 2"),
        ([0, 1, 1, 2, 3], [0, 2, 3, 4], "repeat a time: 1"),
        ([0, 1.1, 1.95, 3.05, 4], [0, 1, 2, 3, 4], "onto the grid"),
        ([0, 1, "Bad", 3, 4], [0, 1, NAN, 3, 4], "lack of a readable time: 1"),
        ([0, 1, 2, 1e12, 4, 5, 6], [0, 1, 2, NAN, 4, 5, 6], "far from all others: 1"),
    ],
)
def test_uneven_rows_go_on_a_grid_with_an_account(read, times, flow, note):
    data = read(log(times), time="t")
    assert_array_equal(data.u[:, 0], flow)
    assert data.dt == 1
    assert noted(data, note)


@pytest.mark.parametrize("seed", range(3))
def test_jitter_and_drift_open_no_gaps(read, seed):
    rng = np.random.default_rng(seed)
    jittered = 5 * (np.arange(2000) + rng.uniform(-0.25, 0.25, 2000))
    drifting = np.cumsum(5 + rng.exponential(0.05, 2000))
    kept = np.arange(2000) % 97 != 50
    for times, dt in ((jittered, 5), (drifting, 5.05)):
        data = read(log(times[kept]), time="t")
        assert_array_equal(~np.isnan(data.u[:, 0]), kept)
        assert data.dt == dt


def test_dt_sets_the_grid(read):
    coarse = read(log(range(12)), time="t", dt=3)
    assert (coarse.u[:, 0].tolist(), coarse.dt) == ([0, 3, 6, 9], 3)
    assert noted(coarse, "between grid points 3 apart: 8")
    assert_array_equal(read(log([0, 2, 4]), time="t", dt=1).u[:, 0], [0, NAN, 1, NAN, 2])


def test_times_that_were_not_asked_for_are_heeded(read):
    times = stamps(8)
    assert noted(read(log(times), dt=60), "Pass time='t'")
    with pytest.raises(ValueError, match=r"newest first.*time='t'"):
        read(log(times[::-1]))
    with pytest.raises(ValueError, match=r"dropped.*after data row 3.*time='t'"):
        read(log(times[:3] + times[4:]))
    assert noted(read(log([0, 1, 2, 4, 5], "Time (s)")), "dropped")
    assert len(read(log(stamps(40, step=0.25)), dt=0.25)) == 40


@pytest.mark.parametrize(
    ("text", "keywords", "message"),
    [
        ("", {}, "no rows of numbers"),
        ("flow,temp\n", {}, "no rows of numbers"),
        (CLEAN, {"time": "when"}, "Unknown column 'when'. Known: 't', 'flow', 'temp'"),
        (CLEAN, {"time": 3}, "from 0 to 2"),
        (CLEAN, {"disturbances": 1}, "'flow' is chosen twice"),
        (CLEAN, {"sheet": "a"}, "not a workbook"),
        (CLEAN, {"decimal": ";"}, "decimal must be"),
        (CLEAN, {"dt": 0}, "dt must be"),
        (CLEAN, {"time": "t", "dt": 60}, "longer than the record"),
        (CLEAN, {"time": "t", "dt": 1e-9}, "larger dt="),
        ("flow,temp,temp\n1,2,3\n", {}, r"names columns \[1, 2\]"),
        ("t,flow,temp\n0,1,2 K\n1,2,3 K\n", {}, "'temp' holds no numbers.*'2 K'"),
        ("flow,temp\n1,5,2,5\n3,5,4,5\n", {}, "2 names.*4 cells"),
        (CLEAN.replace("3.5", "3,5"), {}, "row 3 .* more than 3 cells"),
        (CLEAN.replace("3.5", "").replace(",", " "), {}, "row 3 .* fewer than 3 cells"),
        (CLEAN.replace("4.5", '"4.5'), {}, "quote"),
        (log(["early", "late", "later"]), {"time": "t"}, "Cannot read most times.*'early'"),
        (log([*range(20), *range(20)]), {"time": "t"}, "goes back from 19 to 0"),
        (log([*range(9), *range(10**9, 10**9 + 9)]), {"time": "t"}, "gap is from 8 to 1000000000"),
        (log(np.random.default_rng(0).exponential(size=99).cumsum()), {"time": "t"}, "Pass dt="),
        (log(["13/01/2024", "01/14/2024"]), {"time": "t"}, "'13/01/2024', day first"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_name_the_cause(read, text, keywords, message):
    with pytest.raises(ValueError, match=message):
        read(text, **keywords)


def test_a_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.csv"):
        read_data(tmp_path / "absent.csv", 0, 1)


@pytest.mark.parametrize(("limit", "most"), [("MOST_ROWS", 3), ("MOST_BYTES", 20)])
def test_size_limits(read, monkeypatch, limit, most):
    monkeypatch.setattr(source, limit, most)
    with pytest.raises(ValueError, match=f"beyond the limit of {most} "):
        read(CLEAN)


@pytest.fixture
def workbook(tmp_path):
    book = Workbook()
    book.active.append(["Notes on the trial"])
    for title, sign in (("Run 1", 1), ("Run 2", -1)):
        page = book.create_sheet(title)
        for row in (["Reactor"], [], ["Stamp", "Date", "Clock", "Flow", "Temp"]):
            page.append(row)
        for k, flow in enumerate([1.234, "2,5", "#N/A", 4]):
            stamp = datetime(2024, 3, 1, 0, k)
            page.append([stamp, stamp.date(), time(0, k), flow, sign * k])
    book.save(tmp_path / "book.xlsx")
    return tmp_path / "book.xlsx"


@pytest.mark.parametrize("time", ["Stamp", ["Date", "Clock"], "Clock"])
def test_workbooks(workbook, time):
    data = read_data(workbook, "flow", "temp", time)
    assert_array_equal(data.u[:, 0], [1.234, 2.5, NAN, 4])
    assert (data.y[-1, 0], data.dt) == (3, 60)
    assert noted(data, "Read sheet 'Run 1', not sheet 'Run 2'")


def test_sheets(workbook):
    for sheet in ("run 2", 2, "2"):
        assert read_data(workbook, "flow", "temp", sheet=sheet).y[-1, 0] == -3
    with pytest.raises(ValueError, match=r"Unknown sheet 'Run 3'.*'Run 2'"):
        read_data(workbook, "flow", "temp", sheet="Run 3")


def test_a_workbook_that_is_huge_unpacked_or_cut_short(workbook, monkeypatch):
    monkeypatch.setattr(source, "MOST_UNPACKED_BYTES", 10**5)
    with zipfile.ZipFile(workbook, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet9.xml", " " * 10**5)
    with pytest.raises(ValueError, match="100,000 bytes unpacked"):
        read_data(workbook, "flow", "temp")
    workbook.write_bytes(workbook.read_bytes()[:500])
    with pytest.raises(ValueError, match="not a readable workbook"):
        read_data(workbook, "flow", "temp")


@pytest.mark.parametrize(
    ("name", "arguments", "rows", "dt", "last", "gaps"),
    [
        ("cascaded_tanks.csv", ("uEst", "yEst", None, 4), 1024, 4, 3.6831, 0),
        ("daisy_cstr.dat", (1, [2, 3], 0), 7500, 0.1, 440.07786, 0),
        ("daisy_exchanger.dat", (1, 2, 0), 4000, 1, 95.5231, 0),
        ("daisy_evaporator.dat", ([0, 1, 2], [3, 4, 5]), 6305, 1, -1.3521537, 0),
        ("gas_furnace.csv", (0, 1), 296, 1, 57, 0),
        ("tclab_step.csv", ("Q1", "T1", "Time"), 901, 1, 61.84, 0),
        ("tclab_sine_a.csv", ("Q1", "T1", "Time"), 901, 1, 49.59, 0),
        ("tclab_sine_b.csv", ("Q1", "T1", "Time"), 901, 1, 57.33, 1),
        ("tclab_two_heaters.txt", ("Heater 1", "Temperature 2", "Time (sec)"), 201, 3, 31.95, 0),
    ],
)
def test_public_records(shared_data, name, arguments, rows, dt, last, gaps):
    data = read_data(shared_data / name, *arguments)
    assert (len(data), data.dt, np.isnan(data.y).sum()) == (rows, dt, gaps)
    assert_allclose(data.y[-1, -1], last)
