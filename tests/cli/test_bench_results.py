"""Saving a run, opening it again, drawing it and comparing two."""
import csv
import io
import json
import math
import pathlib
import re
import resource
import xml.etree.ElementTree as xml

import pytest

from driving import BRIEF, bench, run

SAVED = pathlib.Path(__file__).parent / "saved"
JSON, CSV = SAVED / "version-1.json", SAVED / "version-1.csv"


def saved():
    return json.loads(JSON.read_text())


def write(path, document):
    path.write_text(json.dumps(document))
    return path


def opened(shunt, path, *flags):
    return bench(shunt, "--open", path, *flags)


def refusal(shunt, *arguments):
    done = run(shunt, "bench", *arguments)
    assert (done.returncode, done.stdout) == (1, ""), done
    return done.stderr


def test_a_run_is_saved_whole_in_both_formats(shunt, tmp_path):
    report = bench(shunt, *BRIEF, "--export-json", tmp_path / "a.json", "--export-csv", tmp_path / "a.csv")
    assert opened(shunt, tmp_path / "a.json") == opened(shunt, tmp_path / "a.csv") == report
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "a.json"]
    for suffix in "json", "csv":
        assert (SAVED / f"version-{report['version']}.{suffix}").exists(), "each version needs a saved example"


@pytest.mark.parametrize("path", sorted(SAVED.iterdir()), ids=lambda path: path.name)
def test_a_result_of_every_version_opens_whole(shunt, path):
    original = json.loads(path.with_suffix(".json").read_text())
    assert opened(shunt, path) == original
    table = run(shunt, "bench", "--open", path).stdout
    assert all(row["transport"] in table for row in original["results"] if not row["way"])


def as_spreadsheet(text, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(row[::-1] for row in csv.reader(io.StringIO(text)))
    return out.getvalue().encode()


RESAVINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "no-last-newline": lambda text: text.rstrip().encode(),
    "blank-lines": lambda text: (text + "\n\n").encode(),
    "after-much-space": lambda text: text.encode().rjust(256 * 1024, b"\n"),
}


@pytest.mark.parametrize("source, resave", [
    *(pytest.param(path, how, id=name + path.suffix) for path in (JSON, CSV) for name, how in RESAVINGS.items()),
    pytest.param(JSON, lambda text: json.dumps(json.loads(text), sort_keys=True).encode(), id="reformatted"),
    pytest.param(CSV, lambda text: as_spreadsheet(text, quoting=csv.QUOTE_ALL), id="quoted-and-reordered"),
    pytest.param(CSV, lambda text: as_spreadsheet(text, delimiter=";"), id="semicolons"),
    pytest.param(CSV, lambda text: re.sub(r"(?<=[; ])(\d+)\.(?=\d+[; ])", r"\1,",
                                          as_spreadsheet(text, delimiter=";").decode()).encode(), id="decimal-commas"),
])
def test_a_file_that_was_merely_saved_again_opens(shunt, tmp_path, source, resave):
    (tmp_path / "run").write_bytes(resave(source.read_text()))
    assert opened(shunt, tmp_path / "run") == saved()


@pytest.mark.parametrize("text, cause", [
    ("", "empty"),
    ("\0\1\2", "not text"),
    ('{"results": []}', "not a result of shunt bench"),
    ("name,time\nls,3\n", "not a result of shunt bench"),
    (JSON.read_text()[:2000], "cut short"),
    ("".join(CSV.read_text().splitlines(True)[:-1]), "damaged"),
    (json.dumps({**saved(), "version": 2}), "newer"),
    (JSON.read_text().replace('"size": 64,\n      "messages"', '"size": "x",\n      "messages"'), "size"),
    ("format,version\nshunt-bench,99\n", "newer"),
    (JSON.read_text().replace('"stream"', '"../stream"'), "'variant' must be a short name"),
    (json.dumps({**saved(), "format": "other"}), "its format is 'other'"),
    (json.dumps({**saved(), "version": 0}), "'version' must be"),
    (json.dumps({**saved(), "results": []}), "'results' must be"),
    (json.dumps({**saved(), "results": [], "error": "no peer"}), "that run failed: no peer"),
    (json.dumps({**saved(), "results": saved()["results"] * 2}), "twice"),
], ids=["empty", "binary", "foreign-json", "foreign-csv", "cut-json", "cut-csv", "newer", "wrong-type", "newer-csv",
        "path-as-name", "other-format", "version-0", "no-results", "failed-run", "repeated-result"])
def test_a_bad_file_is_named_with_the_cause(shunt, tmp_path, text, cause):
    path = tmp_path / "run"
    path.write_text(text)
    message = refusal(shunt, "--open", path)
    assert message.startswith(f"shunt bench: {path}: ") and cause in message.split(f"{path}: ")[1]


def test_an_endless_file_is_refused(shunt):
    assert "larger than 64 MiB" in refusal(shunt, "--open", "/dev/zero")


def test_no_file_is_replaced_unasked(shunt, tmp_path):
    path = tmp_path / "kept.json"
    path.write_text("precious")
    assert "--overwrite" in refusal(shunt, *BRIEF, "--export-json", path)
    assert path.read_text() == "precious"
    assert str(tmp_path / "none") in refusal(shunt, *BRIEF, "--export-csv", tmp_path / "none/run.csv")
    opened(shunt, JSON, "--export-json", path, "--overwrite")
    assert json.loads(path.read_text()) == saved()


def test_outside_text_stays_text(shunt, tmp_path):
    document = saved()
    document["conditions"]["server"] = '=x(),"<script>&\x1b[2J'
    shown = '=x(),"<script>&?[2J'
    source = write(tmp_path / "run.json", document)
    exports = ["--export-csv", tmp_path / "run.csv", "--export-svg", tmp_path / "svg"]
    table = run(shunt, "bench", "--open", source, *exports)
    assert shown in table.stdout and "\x1b" not in table.stdout
    assert {row["conditions.server"] for row in csv.DictReader((tmp_path / "run.csv").open())} == {"'" + shown}
    assert opened(shunt, tmp_path / "run.csv")["conditions"]["server"] == shown
    chart = xml.parse(tmp_path / "svg/stream-latency.svg").getroot()
    assert shown in "".join(chart.itertext()) and not any("script" in element.tag for element in chart.iter())


def test_each_chart_names_every_transport(shunt, tmp_path):
    opened(shunt, JSON, "--export-svg", tmp_path)
    charts = {path.name: "".join(xml.parse(path).getroot().itertext()) for path in tmp_path.iterdir()}
    assert set(charts) == {"stream-latency.svg", "stream-percentiles.svg", "stream-bandwidth.svg"}
    assert all(row["transport"] in text for row in saved()["results"] for text in charts.values())


def compare_rates(shunt, tmp_path, old, new, **options):
    paths = []
    for name, rates, changed in ("old", old, {}), ("new", new, options):
        document = saved()
        row = next(row for row in document["results"] if row["test"] == "bandwidth")
        document["results"] = [{**row, "messages_per_second_by_repeat": rates}]
        document["conditions"]["options"].update(repeats=len(rates), **changed)
        paths.append(write(tmp_path / name, document))
    done = run(shunt, "bench", "--compare", *paths, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("old, new, verdict", [
    ([100, 101, 99], [120, 121, 119], "faster"),
    ([100, 101, 99], [80, 81, 79], "slower"),
    ([100, 140, 70], [120, 160, 85], "within noise"),
    ([100], [500], None),
])
def test_only_a_difference_beyond_the_noise_gets_a_verdict(shunt, tmp_path, old, new, verdict):
    assert [row["verdict"] for row in compare_rates(shunt, tmp_path, old, new)["results"]] == [verdict]


def test_the_interval_is_students(shunt, tmp_path):
    t_for_four_degrees, deviation = 2.776, math.log(2)
    row, = compare_rates(shunt, tmp_path, [50, 100, 200], [150, 300, 600])["results"]
    margin = math.exp(t_for_four_degrees * deviation * math.sqrt(2 / 3))
    assert [row["ratio_low"], row["ratio"], row["ratio_high"]] == pytest.approx([3 / margin, 3, 3 * margin], rel=0.01)


def test_a_comparison_names_the_conditions_that_differ(shunt, tmp_path):
    comparison = compare_rates(shunt, tmp_path, [1, 2], [1, 2], connections=4)
    assert comparison["differing_conditions"] == [{"name": "connections", "old": 1, "new": 4}]


def test_a_fixed_rate_is_saved_and_not_judged_beside_a_free_one(shunt, tmp_path):
    report = bench(shunt, *BRIEF, "--repeats", 2, "--rate", "10k", "--export-csv", tmp_path / "a.csv")
    assert opened(shunt, tmp_path / "a.csv") == report
    table = run(shunt, "bench", "--compare", JSON, tmp_path / "a.csv").stdout
    assert "rate: none, then 10000" in table and "only one run has a fixed rate" in table and "No verdict" in table


def test_more_rows_widen_each_interval(shunt, tmp_path):
    """Ten rows share the risk of 5%, and Student's t for 0.5% and eight degrees of freedom is 3.833."""
    document = saved()
    row = next(row for row in document["results"] if row["test"] == "bandwidth")
    rates = [math.exp(step) for step in range(5)]
    document["results"] = [{**row, "size": size, "messages_per_second_by_repeat": rates} for size in range(10)]
    path = write(tmp_path / "run", document)
    results = json.loads(run(shunt, "bench", "--json", "--compare", path, path).stdout)["results"]
    assert [math.log(row["ratio_high"]) for row in results] == pytest.approx([3.833] * 10, rel=0.001)


def test_chart_axes_are_logarithmic(shunt, tmp_path):
    document, doublings = saved(), [0, 6, 10, 14]
    row = next(row for row in document["results"] if row["test"] == "bandwidth")
    document["results"] = [{**row, "size": 64 << n, "gigabits_per_second": 2 ** n / 10} for n in doublings]
    opened(shunt, write(tmp_path / "run", document), "--export-svg", tmp_path)
    chart = xml.parse(tmp_path / "stream-bandwidth.svg").getroot()
    xs, ys = zip(*(map(float, point.split(",")) for point in chart.find("{*}g/{*}polyline").get("points").split()))
    for axis in xs, ys:
        assert [(at - axis[0]) / (axis[-1] - axis[0]) * 14 for at in axis] == pytest.approx(doublings, rel=0.01)
    assert {"64 B", "1 MiB", "100 Mb/s", "1 Tb/s"} <= set(chart.itertext())


@pytest.mark.parametrize("arguments, words", [
    (["--export-json", "kept"], "'kept' exists"),
    (["--export-csv", "absent/a.csv"], "No such file"),
    (["--export-csv", ".", "--overwrite"], "is a folder"),
    (["--export-svg", "kept"], "Not a directory"),
    (["--export-json", "a", "--export-csv", "./a", "--export-svg", "charts"], "two exports"),
])
def test_a_bad_place_is_refused_before_measuring(shunt, tmp_path, arguments, words):
    (tmp_path / "kept").write_text("precious")
    report = bench(shunt, *BRIEF, *arguments, status=1, cwd=tmp_path)
    assert words in report["error"] and report["conditions"] is None
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("kept", "precious")]


def test_only_a_whole_good_run_replaces_a_file(shunt, tmp_path):
    kept = tmp_path / "kept"
    kept.write_text("precious")
    export = ["--export-json", kept, "--overwrite"]
    bench(shunt, *BRIEF, "--cpus", "1023,1023", *export, status=1)
    report = bench(shunt, "--open", JSON, *export, status=1,
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))
    assert "File too large" in report["error"]
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]
    assert opened(shunt, JSON, *export) == json.loads(kept.read_text())
    assert "being opened" in bench(shunt, "--open", kept, "--export-csv", kept, "--overwrite", status=1)["error"]


@pytest.mark.parametrize("arguments, words", [
    (["--open", JSON, "--repeats", 3], "is for measuring"),
    (["--open", JSON, "--size", 64], "only picks"),
    (["--compare", JSON], "two saved runs"),
    (["--export-csv", "--json"], "needs the name of a file"),
])
def test_flags_that_make_no_sense_together_are_named(shunt, arguments, words):
    done = run(shunt, "bench", *arguments)
    assert done.returncode == 2 and words in done.stderr
