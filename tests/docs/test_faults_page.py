"""Each fault in docs/faults.md names a test that exists."""

import re

from support import product


def test_each_row_names_tests_that_exist():
    page = (product.SOURCE_DIR / "docs/faults.md").read_text()
    tables = re.findall(r"(?m)^\| Fault \|.*\n.*\n((?:\|.*\n)+)", page)
    rows = [line.split("|")[1:-1] for table in tables for line in table.splitlines()]
    defined = {name for path in product.SOURCE_DIR.glob("tests/*/test_*.py")
               for name in re.findall(r"(?m)^def (test_\w+)", path.read_text())}
    assert len(rows) > 40
    for fault, *outcome, tests in rows:
        named = set(re.findall(r"`(\w+)`", tests))
        assert len(outcome) == 4 and named and named <= defined, (fault, named - defined)
