#!/usr/bin/env python3
"""The G and D executors against the CUDA driver's own asynchronous copy, at 256 MiB, on GPU 0.

Both sides are timed by events round each copy, as the mean of ten after three warm-ups. It needs
only Python, and TransferBench with transferbench-cuda.so in the build directory.
"""

import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import interleave

NUM_BYTES = 256 << 20
NUM_WARMUPS, NUM_ITERATIONS = 3, 10
SETTINGS = {"NUM_WARMUPS": NUM_WARMUPS, "NUM_ITERATIONS": NUM_ITERATIONS, "HIDE_ENV": 1}
H200_GBPS = {1: 48, 8: 385, 32: 1490}
CUDA_NOT_READY, CUDA_STREAM_NON_BLOCKING, CUDA_NUM_SMS = 600, 1, 16


class Driver:
    """The baseline: cuMemcpyAsync, which is what cudaMemcpyAsync calls."""

    def __init__(self) -> None:
        try:
            self.library = ctypes.CDLL("libcuda.so.1")
        except OSError:
            sys.exit("this benchmark needs an NVIDIA GPU and its driver")
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.make("cuDevicePrimaryCtxRetain", 0))
        name, num_sms = ctypes.create_string_buffer(64), ctypes.c_int()
        self.call("cuDeviceGetName", name, len(name), 0)
        self.call("cuDeviceGetAttribute", ctypes.byref(num_sms), CUDA_NUM_SMS, 0)
        self.name, self.num_sms = name.value.decode(), num_sms.value
        self.stream = self.make("cuStreamCreate", CUDA_STREAM_NON_BLOCKING)
        self.events = [self.make("cuEventCreate", 0) for _ in range(2)]
        self.size = ctypes.c_size_t(NUM_BYTES)
        self.sources = {"G0": self.make("cuMemAlloc_v2", self.size), "C0": self.pin()}
        self.destinations = self.sources | {"G0": self.make("cuMemAlloc_v2", self.size)}

    def call(self, function: str, *arguments: object) -> None:
        if status := getattr(self.library, function)(*arguments):
            sys.exit(f"{function} gave error {status}")

    def make(self, function: str, *arguments: object) -> ctypes.c_void_p:
        handle = ctypes.c_void_p()
        self.call(function, ctypes.byref(handle), *arguments)
        return handle

    def pin(self) -> ctypes.c_void_p:
        """From the first allowed core, so that the memory lies on the node of C0."""
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {min(allowed)})
        memory = self.make("cuMemHostAlloc", self.size, 0)
        os.sched_setaffinity(0, allowed)
        return memory

    def copy_ms(self, src: ctypes.c_void_p, dst: ctypes.c_void_p) -> float:
        # Looked up first, since time between the calls would count against the baseline.
        record, copy = self.library.cuEventRecord, self.library.cuMemcpyAsync
        (start, stop), stream, size = self.events, self.stream, self.size
        if record(start, stream) or copy(dst, src, size, stream) or record(stop, stream):
            sys.exit("cannot queue the baseline's copy")
        deadline = time.monotonic() + 60
        while self.library.cuStreamQuery(stream) == CUDA_NOT_READY:
            if time.monotonic() > deadline:
                sys.exit("the baseline's copy does not finish")
        elapsed_ms = ctypes.c_float()
        self.call("cuEventElapsedTime", ctypes.byref(elapsed_ms), start, stop)
        return elapsed_ms.value

    def gbps(self, src: str, dst: str) -> float:
        times = [self.copy_ms(self.sources[src], self.destinations[dst])
                 for _ in range(NUM_WARMUPS + NUM_ITERATIONS)]
        return NUM_BYTES / statistics.mean(times[NUM_WARMUPS:]) / 1e6


class Ours:
    def __init__(self, build: Path, scratch: Path) -> None:
        self.lines, self.result = scratch / "tests.cfg", scratch / "result.json"
        self.command = [str(build / "TransferBench"), str(self.lines), str(NUM_BYTES)]

    def tests(self, lines: Sequence[str]) -> Any:
        self.lines.write_text("\n".join(lines))
        interleave.output_of(self.command, SETTINGS | {"OUTPUT_JSON": self.result})
        return json.loads(self.result.read_text())["tests"]

    def gbps(self, route: str, counts: Sequence[int]) -> list[float]:
        """By events: they time the executor of a kernel, and the Transfer of a copy engine."""
        level = "transfers" if " D0 " in route else "executors"
        return [test[level][0]["avgBandwidthGbPerSec"]
                for test in self.tests([f"1 {count} ({route})" for count in counts])]

    def best_count(self, route: str, counts: Sequence[int]) -> int:
        return max(zip(self.gbps(route, counts), counts))[1]

    def setup_ms(self, count: int) -> float:
        """What a test takes beyond its iterations, after a small one has started the runtime."""
        self.lines.write_text(f"-1 (G0 G0 G0 1 4K)\n1 {count} (G0 G0 G0)")
        env = interleave.environment(SETTINGS | {"OUTPUT_JSON": self.result})
        with subprocess.Popen(self.command, env=env, stdout=subprocess.PIPE) as process:
            ends = [time.perf_counter() for line in process.stdout or () if b"Aggregate" in line]
        if process.returncode != 0:
            sys.exit(f"{' '.join(self.command)} exited with {process.returncode}")
        test = json.loads(self.result.read_text())["tests"][1]
        iteration_ms: float = test["avgTotalDurationMsec"]
        return (ends[1] - ends[0]) * 1e3 - (NUM_WARMUPS + NUM_ITERATIONS) * iteration_ms


def compare(ours: Ours, driver: Driver, rounds: int, route: str, count: int, target: float) -> bool:
    src, _, dst = route.split()
    figures = interleave.measure({"ours": lambda: ours.gbps(route, [count])[0],
                                  "driver": lambda: driver.gbps(src, dst)}, rounds)
    return interleave.report(f"1 {count} ({route})", figures["ours"], figures["driver"], "GB/s",
                             at_least=target)


def report(label: str, figures: Sequence[float], unit: str, target: str, met: bool) -> bool:
    print(f"{label}: median {statistics.median(figures):.4g} {unit} ({min(figures):.4g} to "
          f"{max(figures):.4g}, {len(figures)} rounds); {target}{'' if met else ': MISSED'}",
          flush=True)
    return met


def compare_all(ours: Ours, driver: Driver, rounds: int) -> list[bool]:
    sms = driver.num_sms
    few, many = [8, 16, 32, 64, sms], [2 * sms, 4 * sms, 4096, 16384, 32768, 65536, 131072]
    cases = [("G0 G0 G0", ours.best_count("G0 G0 G0", [sms, *many]), 1.0), ("G0 G0 G0", sms, 0.97)]
    cases += [(route, ours.best_count(route, few + many), 0.97)
              for route in ("C0 G0 G0", "G0 G0 C0")]
    cases += [(route, 1, 0.99) for route in ("G0 D0 G0", "C0 D0 G0", "G0 D0 C0")]
    return [compare(ours, driver, rounds, *case) for case in cases]


def measure_few_blocks(ours: Ours, is_h200: bool, rounds: int) -> list[bool]:
    by_round = [ours.gbps("G0 G0 G0", list(H200_GBPS)) for _ in range(rounds)]
    return [report(f"1 {count} (G0 G0 G0)", figures, "GB/s", f"target on an H200 at least {target}",
                   not is_h200 or statistics.median(figures) >= target)
            for (count, target), figures in zip(H200_GBPS.items(), zip(*by_round))]


def measure_overheads(ours: Ours, count: int, rounds: int) -> list[bool]:
    met = []
    for route in ("G0 G0 G0", "G0 D0 G0"):
        figures = [test["overheadMsec"] * 1e3
                   for test in ours.tests([f"1 {count} ({route})"] * rounds)]
        met.append(report(f"Overhead of ({route})", figures, "us", "target at most 25",
                          statistics.median(figures) <= 25))
    figures = [ours.setup_ms(count) for _ in range(rounds)]
    return met + [report("A test beyond its iterations", figures, "ms", "target under 50",
                         statistics.median(figures) < 50)]


def main() -> int:
    args = interleave.argument_parser(__doc__).parse_args()
    driver = Driver()
    print(f"{driver.name}, {driver.num_sms} SMs; ratios are to cuMemcpyAsync", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        ours = Ours(args.build, Path(scratch))
        met = (compare_all(ours, driver, args.rounds)
               + measure_few_blocks(ours, "H200" in driver.name, args.rounds)
               + measure_overheads(ours, driver.num_sms, args.rounds))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
