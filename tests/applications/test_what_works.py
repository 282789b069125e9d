"""Every test and every row of `make compare` that docs/what-works.md gives as evidence exists."""
import pathlib
import re

import pytest

from comparisons import COMPARISONS

TESTS = pathlib.Path(__file__).resolve().parents[1]
PAGE = (TESTS.parent / "docs" / "what-works.md").read_text()
TEST = r"`([\w/]+\.(?:py|c))(?:::(\w+))?`"  # a file under tests/, and perhaps one of its cases
ROWS = r"\brows? (`[\w-]+`(?:, `[\w-]+`)*)"
# The lines of every table, less each heading and the rule under it.
TABLE_LINES = re.findall(r"^\| .*(?=\n(?!\|-))", PAGE, re.MULTILINE)


def compare_rows(text):
    return {name for names in re.findall(ROWS, text) for name in re.findall(r"[\w-]+", names)}


@pytest.mark.parametrize("file, case", sorted(set(re.findall(TEST, PAGE))))
def test_a_named_test_exists(file, case):
    source = (TESTS / file).read_text()
    if case:
        assert re.search(rf"^def {case}\(" if file.endswith(".py") else rf"\bCASE\w*\({case}\b", source, re.MULTILINE)


def test_every_named_row_is_one_of_make_compare():
    named = compare_rows(PAGE)
    assert named and named - {comparison.name for comparison in COMPARISONS} == set()


def test_every_line_of_a_table_ends_with_evidence_and_nothing_else():
    assert TABLE_LINES
    for line in TABLE_LINES:
        evidence = line.split("|")[-2].strip()
        assert re.fullmatch(rf"(({TEST}|{ROWS})([,;] |$))+", evidence), line
