"""The smallest run that exercises the front end: one short copy on the CPU."""

from support import product

TEST = "1 1 (C0->C0->C0)"
COMMAND = ("cmdline", "4K", TEST)
SETTINGS = {"NUM_ITERATIONS": 2, "NUM_WARMUPS": 0}


def run(*args, **settings):
    return product.run(*(args or COMMAND), env=SETTINGS | settings, with_json=True)


def sizes(outcome):
    """For each test, the bytes of its Transfers."""
    return [[transfer["numBytes"] for transfer in test["transfers"]]
            for test in outcome.json["tests"]]
