"""Compares measurements on a noisy machine: interleaved runs, reported as a median ratio.

    figures = interleave.measure({"ours": run_ours, "peer": run_peer}, rounds=9)
    met = interleave.report("write", figures["ours"], figures["peer"], "GB/s", at_least=0.98)
"""

import argparse
import importlib
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import NamedTuple, TypeVar

SOURCE_DIR = Path(__file__).resolve().parents[1]

# A launcher whose last line on standard error usage_of() reads.
TIME = ("/usr/bin/time", "-f", "%U %S %M")

Figure = TypeVar("Figure")


class Usage(NamedTuple):
    seconds: float  # of processor time
    mib: float  # of resident memory, at its peak


def usage_of(errors: str) -> Usage:
    user, system, kib = map(float, errors.split()[-3:])
    return Usage(user + system, kib / 1024)


def argument_parser(description: str | None, rounds: int | None = 9) -> argparse.ArgumentParser:
    """A parser with the options that every benchmark has. With `rounds` None, nothing repeats."""
    parser = argparse.ArgumentParser(description=description,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--build", type=lambda text: Path(text).resolve(),
                        default=SOURCE_DIR / "build", help="build directory (default: build)")
    if rounds is not None:
        parser.add_argument("--rounds", type=positive, default=rounds,
                            help=f"runs of each contender (default: {rounds})")
    return parser


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def use_build(build: Path) -> None:
    """Comes before the first call of support()."""
    os.environ["TB_TEST_BUILD_DIR"] = str(build)
    sys.path.append(str(SOURCE_DIR / "tests"))


def support(name: str) -> ModuleType:
    """A module of tests/support, for a benchmark that runs on the doubles."""
    return importlib.import_module(f"support.{name}")


def environment(settings: Mapping[str, object]) -> dict[str, str]:
    return {**os.environ, **{name: str(value) for name, value in settings.items()}}


def output_of(command: Sequence[object], env: Mapping[str, object] | None = None,
              timeout: float = 600) -> str:
    """Runs a command. If it fails, ends the benchmark with what the command printed."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, env=environment(env or {}), timeout=timeout, text=True,
                              stdin=subprocess.DEVNULL, capture_output=True)
    except (OSError, subprocess.TimeoutExpired) as error:
        sys.exit(str(error))
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def measure(contenders: Mapping[str, Callable[[], Figure]], rounds: int) -> dict[str, list[Figure]]:
    """Runs each contender once in each round. They take turns to go first."""
    figures: dict[str, list[Figure]] = {name: [] for name in contenders}
    order = list(contenders)
    for _ in range(rounds):
        for name in order:
            figures[name].append(contenders[name]())
        order.append(order.pop(0))
    return figures


def report(label: str, ours: Sequence[float], baseline: Sequence[float], unit: str,
           at_least: float | None = None, at_most: float | None = None) -> bool:
    """Prints the median and range of ours / baseline, round by round; true if within bounds."""
    ratios = [figure / base for figure, base in zip(ours, baseline, strict=True)]
    median = statistics.median(ratios)
    line = (f"{label}: median ratio {median:.3f} ({min(ratios):.3f} to {max(ratios):.3f}, "
            f"{len(ratios)} rounds); {statistics.median(ours):.4g} against "
            f"{statistics.median(baseline):.4g} {unit}")
    met = (at_least is None or median >= at_least) and (at_most is None or median <= at_most)
    bounds = [f"{words} {bound:g}" for words, bound in
              (("at least", at_least), ("at most", at_most)) if bound is not None]
    if bounds:
        line += f"; target {' and '.join(bounds)}: {'met' if met else 'MISSED'}"
    print(line, flush=True)
    return met
