#!/usr/bin/env python3
"""Compares the NIC executor with perftest's ib_write_bw and ib_read_bw, in interleaved runs.

Runs between two NICs of this machine, in host memory, as two processes. Both programs get the
same request size, queue pairs, ACK timeout, GID and number of timed bytes. Without RDMA hardware:

    scripts/roce-lab --nodes 1 --nics 2 --cpus 2 --timeout 900 -- bench/nic_rate.py rxe0 rxe1
"""

import argparse
import json
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import interleave

ACK_TIMEOUT_CODE = 18
PERFTEST_PORT = 18515


def ours(options: argparse.Namespace, verb: str) -> float:
    executor = "R0I0.0" if verb == "write" else "R1I0.0"
    command = [options.build / "TransferBench", "cmdline", options.bytes,
               f"1 {options.queue_pairs} (R0C0->{executor}->R1C0)"]
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor() as pool:
        path = Path(directory) / "result.json"
        common = {"TB_NUM_RANKS": 2, "TB_MASTER_ADDR": "127.0.0.1", "OUTPUT_JSON": path,
                  "NIC_CHUNK_BYTES": options.request_bytes, "NIC_QP_TIMEOUT": ACK_TIMEOUT_CODE,
                  "IB_GID_INDEX": options.gid, "NUM_WARMUPS": 1,
                  "NUM_ITERATIONS": options.iterations}
        ranks = [pool.submit(interleave.output_of, command,
                             common | {"TB_RANK": rank, "TB_NIC_FILTER": re.escape(nic)})
                 for rank, nic in enumerate((options.source, options.destination))]
        for rank in ranks:
            rank.result()
        result = json.loads(path.read_text())
    return float(result["tests"][0]["transfers"][0]["avgBandwidthGbPerSec"])


def is_listening(port: int) -> bool:
    tables = "".join(path.read_text() for path in Path("/proc/net").glob("tcp*"))
    return re.search(rf":{port:04X} 0+:0000 0A ", tables) is not None


def perftest(options: argparse.Namespace, verb: str) -> float:
    requests = options.bytes * options.iterations // options.request_bytes // options.queue_pairs
    command = [f"ib_{verb}_bw", "--CPU-freq", "--noPeak", "--perform_warm_up",
               f"--port={PERFTEST_PORT}", f"--size={options.request_bytes}", f"--iters={requests}",
               f"--qp={options.queue_pairs}", f"--qp-timeout={ACK_TIMEOUT_CODE}",
               f"--gid-index={options.gid}"]
    active, passive = options.source, options.destination
    if verb == "read":
        active, passive = passive, active
    with ThreadPoolExecutor() as pool:
        server = pool.submit(interleave.output_of, [*command, f"--ib-dev={passive}"], timeout=120)
        while not is_listening(PERFTEST_PORT) and not server.done():
            time.sleep(0.05)
        if server.done():
            server.result()
        output = interleave.output_of([*command, f"--ib-dev={active}", "127.0.0.1"], timeout=120)
    row = re.search(rf"^ {options.request_bytes}\s+\d+\s+\S+\s+(\S+)", output, re.MULTILINE)
    if row is None:
        sys.exit(f"no result in:\n{output}")
    # perftest's "MB" is 2^20 bytes.
    return float(row[1]) * 2**20 / 1e9


def main() -> int:
    parser = interleave.argument_parser(__doc__)
    parser.add_argument("source", help="NIC that the data leaves")
    parser.add_argument("destination", help="NIC at which it arrives")
    for name, default, meaning in (("bytes", 8 << 20, "bytes in an iteration"),
                                   ("iterations", 4, "timed iterations in a run"),
                                   ("request-bytes", 64 << 10, "size of a work request"),
                                   ("queue-pairs", 1, "queue pairs")):
        parser.add_argument(f"--{name}", type=interleave.positive, default=default,
                            help=f"{meaning} (default: {default})")
    parser.add_argument("--gid", type=int, default=1, help="GID index of both NICs (default: 1)")
    options = parser.parse_args()

    met = []
    for verb in ("write", "read"):
        figures = interleave.measure({"ours": partial(ours, options, verb),
                                      "perftest": partial(perftest, options, verb)}, options.rounds)
        met.append(interleave.report(f"TransferBench over ib_{verb}_bw", figures["ours"],
                                     figures["perftest"], "GB/s", at_least=0.98))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
