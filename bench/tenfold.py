#!/usr/bin/python3
"""Checks that processor time and peak memory grow no faster than the work.

Each case runs at its least size, at a base size, and with ten times the base's work. What the
least size takes is start-up, which would hide a quadratic term, and is taken off the other two.
This needs a build with the tests and their packages. Every NIC and GPU is simulated.
"""

import functools
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import interleave
from interleave import Usage, support

# Room for sorting, for caches that the larger size overflows, and for noise. A quadratic term
# exceeds it once it is 6% of the base size.
MARGIN = 1.5
# Less than this beyond start-up cannot be told from nothing.
RESOLUTION = Usage(seconds=0.02, mib=1)
NUM_NICS = 8
QUICK = {"NUM_WARMUPS": 0, "NUM_ITERATIONS": 1, "NIC_TIMEOUT_SEC": 60, "TB_SINGLE_LOG": 1,
         "TB_DOUBLE_LOG": os.devnull}

# Runs once, and returns what rank 0 took and, if there are other ranks, the most that one took.
Run = Callable[[], list[Usage]]


def run_ranks(words: Sequence[object], envs: Sequence[Mapping[str, object]]) -> list[Usage]:
    product = support("product")
    common = product.socket_settings(len(envs)) | QUICK
    ranks = product.finish_ranks(
        [product.Process(words, env | common | {"TB_RANK": rank}, launcher=interleave.TIME)
         for rank, env in enumerate(envs)], timeout=900)
    for rank in ranks:
        if rank.status != 0:
            sys.exit(f"{words} exited with {rank.status}:\n{rank.out[-2000:]}{rank.err[-500:]}")
    first, *others = (interleave.usage_of(rank.err) for rank in ranks)
    if not others:
        return [first]
    return [first, Usage(max(own.seconds for own in others), max(own.mib for own in others))]


def writing_reports(directory: Path, words: Sequence[object], nodes: Iterable[Any]) -> Run:
    files = {"OUTPUT_JSON": directory / "run.json", "OUTPUT_HTML": directory / "run.html"}
    return functools.partial(run_ranks, words, [node.settings | files for node in nodes])


def write_suite(directory: Path, tests: Iterable[Sequence[str]]) -> list[object]:
    path = directory / "suite.cfg"
    path.write_text("".join(f"-{len(test)} {' '.join(test)}\n" for test in tests))
    return [path]


def one_host(directory: Path) -> Any:
    return support("verbs_double").Fabric(directory).add_nodes(1, NUM_NICS)


def tests_in_suite(directory: Path, count: int) -> Run:
    tests = ([f"(C0 I{number % NUM_NICS}.0 C0 1 {4096 + 4 * number})"] for number in range(count))
    return writing_reports(directory, write_suite(directory, tests), one_host(directory))


def transfers_in_test(directory: Path, count: int) -> Run:
    """The second test finds the first's buffers in another order, and the third finds none."""
    def test(size: int, numbers: Iterable[int]) -> list[str]:
        return [f"(C0 I{number % NUM_NICS}.0 C0 1 {size + 4 * (number // 16)})"
                for number in numbers]

    tests = [test(4096, range(count)), test(4096, reversed(range(count))), test(4, range(count))]
    return writing_reports(directory, write_suite(directory, tests), one_host(directory))


def ranks_in_rings(directory: Path, count: int) -> Run:
    """In each of 20 tests every NIC sends to one other, from GPU to GPU."""
    tests = ([f"(R{rank}G{nic} R{rank}I{nic}.{nic} R{(rank + shift) % count}G{nic} 1 4096)"
              for rank in range(count) for nic in range(NUM_NICS)] for shift in range(1, 21))
    return writing_reports(directory, write_suite(directory, tests),
                           support("crowd").fabric_of(directory, count).nodes)


def ranks_in_nicp2p(directory: Path, count: int) -> Run:
    nodes = support("verbs_double").Fabric(directory).add_nodes(count, 2)
    return writing_reports(directory, ["nicp2p", "4K"], nodes)


def pair_tables(layout: str, _directory: Path, num_hosts: int) -> Run:
    program = support("doubles").BUILD_DIR / "survey/made_up_survey"
    return lambda: [interleave.usage_of(subprocess.run(
        [*interleave.TIME, program, str(num_hosts), layout], check=True, text=True,
        stdout=subprocess.DEVNULL, stderr=subprocess.PIPE).stderr)]


def reporting(directory: Path, *saved: Path) -> Run:
    return functools.partial(run_ranks, ["report", *saved], [{"OUTPUT_HTML": directory / "page"}])


def saved_suite(directory: Path, count: int) -> Run:
    tests_in_suite(directory, count)()
    return reporting(directory, directory / "run.json", directory / "run.json")


def saved_qualify(directory: Path, num_hosts: int) -> Run:
    """Against a baseline with other firmware. A NIC of each host is named in a finding."""
    made_up = support("made_up_run")
    hosts = [f"gpu{rank:04}" for rank in range(num_hosts)]
    run, baseline = (made_up.Run(hosts, NUM_NICS, True, seed=seed) for seed in (1, 2))
    run.findings = [made_up.finding("nic", host, host=host, nic="mlx5_0") for host in hosts]
    for nic in baseline.nics:
        nic["firmware"] = nic["host"]
    return reporting(directory, run.save(directory / "run"), baseline.save(directory / "baseline"))


def saved_nicp2p(directory: Path, num_hosts: int) -> Run:
    """One pair in 13 has failed since the baseline."""
    run = support("made_up_run").Run([f"gpu{rank:04}" for rank in range(num_hosts)], NUM_NICS)

    def save(name: str, bad_rate: float | None) -> Any:
        ends = itertools.product(range(len(run.nics)), repeat=2)
        pairs = [{"src": src, "dst": dst, "avgBandwidthGbPerSec": 48 if number % 13 else bad_rate}
                 for number, (src, dst) in enumerate(ends)]
        return run.save(directory / name, pairs=pairs, verdict=None)

    return reporting(directory, save("run", None), save("baseline", 48))


@dataclass
class Case:
    prepare: Callable[[Path, int], Run]
    unit: str
    sizes: tuple[int, int, int]  # the least, the base and the large one
    power: int = 1  # of the size, that the work goes with


CASES = {
    "suite": Case(tests_in_suite, "tests", (1, 1000, 10_000)),
    "test": Case(transfers_in_test, "transfers", (1, 1000, 10_000)),
    "ranks": Case(ranks_in_rings, "ranks", (2, 16, 160)),
    # Beyond 32 ranks only rank 0 gets the figures, which would flatter the larger size.
    "nicp2p": Case(ranks_in_nicp2p, "ranks", (2, 33, 104), power=2),
    "matrix": Case(functools.partial(pair_tables, "matrix"), "hosts", (1, 64, 202), power=2),
    "list": Case(functools.partial(pair_tables, "list"), "hosts", (1, 40, 126), power=2),
    "saved-suite": Case(saved_suite, "tests", (1, 1000, 10_000)),
    "saved-qualify": Case(saved_qualify, "hosts", (2, 200, 2000)),
    "saved-nicp2p": Case(saved_nicp2p, "hosts", (1, 20, 63), power=2),
}


def beyond(usages: list[list[Usage]], start_up: list[list[Usage]], who: int,
           what: int) -> list[float]:
    return [max(usage[who][what] - least[who][what], RESOLUTION[what])
            for usage, least in zip(usages, start_up)]


def check(name: str, case: Case, rounds: int) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        runs = {str(size): case.prepare(Path(tempfile.mkdtemp(dir=scratch)), size)
                for size in case.sizes}
        least, base, large = interleave.measure(runs, rounds).values()
    work = [size**case.power - case.sizes[0]**case.power for size in case.sizes]
    growth = work[2] / work[1]
    print(f"{name}: {case.sizes[2]} against {case.sizes[1]} {case.unit}, "
          f"{growth:.1f} times the work (simulated)")
    return all([
        interleave.report(f"  {label} of {rank}", beyond(large, least, who, what),
                          beyond(base, least, who, what), unit, at_most=round(MARGIN * growth, 1))
        for who, rank in enumerate(("rank 0", "the busiest other rank")[:len(least[0])])
        for what, (label, unit) in enumerate((("time", "s"), ("memory", "MiB")))])


def main() -> int:
    parser = interleave.argument_parser(__doc__, rounds=3)
    parser.add_argument("--case", action="append", choices=CASES, help="run only these")
    options = parser.parse_args()
    interleave.use_build(options.build)
    return 0 if all([check(name, CASES[name], options.rounds)
                     for name in options.case or CASES]) else 1


if __name__ == "__main__":
    sys.exit(main())
