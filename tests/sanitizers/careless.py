"""A test that looks at neither status nor output. test_canary.py runs it."""

import os

from support import product, ranks


def test_that_ignores_the_outcome():
    fault = os.environ["FAULT"]
    product.run(fault, program=product.BUILD_DIR / "tests/sanitizers/canary",
                env=ranks.MPI_SETTINGS if fault.endswith("under MPI") else {})
