#!/usr/bin/env python3
"""One thread of the CPU executor against glibc's memcpy, at 256 MiB.

The baseline gets what the executor has: the same core, huge pages, and the mean of ten copies
after three warm-ups.
"""

import ctypes
import mmap
import os
import re
import sys
import time
from pathlib import Path

import interleave

NUM_BYTES = 256 << 20
HUGE_PAGE_BYTES = 2 << 20
NUM_WARMUPS, NUM_ITERATIONS = 3, 10


def run_executor(build: Path) -> float:
    output = interleave.output_of(
        [build / "TransferBench", "cmdline", NUM_BYTES, "1 1 (C0->C0->C0)"],
        {"NUM_WARMUPS": NUM_WARMUPS, "NUM_ITERATIONS": NUM_ITERATIONS})
    return float(re.findall(r"Transfer 0\D+([\d.]+) GB/s", output)[0])


def fill_aligned(pages: mmap.mmap) -> int:
    pages.madvise(mmap.MADV_HUGEPAGE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    address += -address % HUGE_PAGE_BYTES
    ctypes.memset(address, 1, NUM_BYTES)
    return address


def run_memcpy() -> float:
    memcpy = ctypes.CDLL(None).memcpy
    memcpy.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]
    buffers = [mmap.mmap(-1, NUM_BYTES + HUGE_PAGE_BYTES, mmap.MAP_PRIVATE) for _ in range(2)]
    src, dst = map(fill_aligned, buffers)
    for _ in range(NUM_WARMUPS):
        memcpy(dst, src, NUM_BYTES)
    start_ns = time.perf_counter_ns()
    for _ in range(NUM_ITERATIONS):
        memcpy(dst, src, NUM_BYTES)
    return NUM_BYTES * NUM_ITERATIONS / (time.perf_counter_ns() - start_ns)


def main() -> int:
    args = interleave.argument_parser(__doc__).parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    figures = interleave.measure(
        {"executor": lambda: run_executor(args.build), "memcpy": run_memcpy}, args.rounds)
    met = interleave.report("C, one thread, against memcpy", figures["executor"],
                            figures["memcpy"], "GB/s", at_least=1.0)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
