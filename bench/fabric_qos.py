#!/usr/bin/env python3
"""Predicts the service levels of an 8x8x8 torus, against asking a simulated OpenSM for them.

Both discover the subnet first. The prediction must take under 5 s, and give the same levels.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import interleave

LIMIT_SEC = 5


def main() -> int:
    parser = interleave.argument_parser(__doc__, rounds=3)
    args = parser.parse_args()
    if "IBSIM_LAB" not in os.environ:
        with tempfile.TemporaryDirectory() as directory:
            print(interleave.output_of(
                ["env", "-C", directory, interleave.SOURCE_DIR / "scripts/ibsim-lab", "torus-8x8x8",
                 "--", Path(__file__).resolve(), "--build", args.build, "--rounds", args.rounds]),
                end="")
        return 0
    levels = {}

    def timed(*words: object) -> float:
        start = time.monotonic()
        output = interleave.output_of([args.build / "TransferBench", "fabric", *words])
        elapsed = time.monotonic() - start
        levels[words[0]] = [line.split("\t")[:3] for line in output.splitlines() if line[0] != "#"]
        return elapsed

    torus = Path(os.environ["IBSIM_LAB"], "torus.conf")
    figures = interleave.measure({"predicted": lambda: timed("qos", "--torus", torus, "--paths"),
                                  "asked": lambda: timed("paths")}, args.rounds)
    interleave.report("predicted against asked", figures["predicted"], figures["asked"], "s")
    is_same, slowest = levels["qos"] == levels["paths"], max(figures["predicted"])
    print(f"{len(levels['qos'])} pairs, {'the same' if is_same else 'DIFFERENT'} levels; slowest "
          f"prediction {slowest:.2f} s; target {LIMIT_SEC} s: "
          f"{'met' if slowest < LIMIT_SEC else 'MISSED'}")
    return 0 if is_same and slowest < LIMIT_SEC else 1


if __name__ == "__main__":
    sys.exit(main())
