import csv
import json

import numpy as np
import pytest

from lmedr.evaluate_scripts.reports.ratings import compute_fleiss_kappa


def test_fleiss_kappa_known_values():
    """Agreement within items is 1, 1/3, 1/3 and 1, so 2/3. Half the ratings are each value, so chance is 1/2."""
    assert compute_fleiss_kappa(np.array([[1, 1, 1], [1, 1, 3], [1, 3, 3], [3, 3, 3]])) == pytest.approx(1 / 3)
    assert compute_fleiss_kappa(np.array([[1], [2]])) is compute_fleiss_kappa(np.array([[2, 2], [2, 2]])) is None


@pytest.fixture
def write_arguments(tmp_path):
    systems = []
    for name, reply in (("alpha", "good {}"), ("beta", "=1+{}")):
        (tmp_path / name).write_text("\n".join(reply.format(turn) for turn in range(6)))
        systems += ["--system", f"{name}={tmp_path / name}"]
    return [
        *("sheets", "write", "sample:valid", *systems, "--max_turns", 6),
        *("--raters", 2, "--output_dir", tmp_path / "sheets"),
    ]


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def fill_sheet(path, delimiter=",", corrupt_rows=None):
    """Rate alpha's fluency 5, except 2 on turn 0 and 1 on turn 1. Rate beta's fluency 2."""
    header, *rows = read_csv_rows(path)
    for row in rows:
        row[4:] = [{"good 0": "2", "good 1": "1,0"}.get(row[3], " 5.0"), "3"] if "good" in row[3] else ["2", "1"]
    rows = sorted(rows, key=lambda row: row[3])
    with path.open("w", encoding="utf-8", newline="") as file:
        table = [
            ["My ratings"],
            [name.title() for name in header],
            *(corrupt_rows(rows) if corrupt_rows else rows),
            [""] * 6,
        ]
        csv.writer(file, delimiter=delimiter).writerows(table)


def test_sheets_are_blind_shuffled_and_escaped(run_cli, run_failing_cli, write_arguments, tmp_path):
    run_cli(*write_arguments)
    first, second = (read_csv_rows(tmp_path / f"sheets/rater-{rater}.csv") for rater in (1, 2))
    assert first != second and sorted(first) == sorted(second) and "alpha" not in str(first)
    assert sorted(row[3] for row in first[1:]) == [*(f"'=1+{n}" for n in range(6)), *(f"good {n}" for n in range(6))]
    assert "already contains rating sheets" in run_failing_cli(*write_arguments)


def test_read_sheets_accepts_spreadsheet_exports(run_cli, write_arguments, tmp_path):
    run_cli(*write_arguments)
    fill_sheet(tmp_path / "sheets/rater-1.csv", ";")
    fill_sheet(tmp_path / "sheets/rater-2.csv", "\t")
    report = json.loads(run_cli("sheets", "read", tmp_path / "sheets").out)
    assert report["fluency"] == {
        "means": {"alpha": pytest.approx(23 / 6), "beta": 2},
        "fleiss_kappa": 1,
        "pairs": [{"system": "alpha", "against": "beta", "wins": 4, "ties": 1, "losses": 1}],
    }
    assert report["consistency"]["means"] == {"alpha": 3, "beta": 1} and report["average"]["beta"] == 1.5


@pytest.mark.parametrize(
    ("corrupt_rows", "message"),
    [
        (lambda rows: [[*rows[0][:5], "4"], *rows[1:]], "line 3: consistency is '4'"),
        (lambda rows: [[*rows[0][:4], "", "1"], *rows[1:]], "line 3: fluency is ''"),
        (lambda rows: rows[1:], "is missing"),
        (lambda rows: [rows[0], *rows], "rated twice"),
    ],
)
def test_invalid_rating_error_names_location(
    run_cli, run_failing_cli, write_arguments, tmp_path, corrupt_rows, message
):
    run_cli(*write_arguments)
    fill_sheet(tmp_path / "sheets/rater-1.csv", corrupt_rows=corrupt_rows)
    assert message in run_failing_cli("sheets", "read", tmp_path / "sheets")
