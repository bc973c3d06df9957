#!/usr/bin/env python3
"""Compares the time of a whole nicp2p run, from start to exit, with its time on the wire.

Boots a Soft-RoCE lab of two nodes with two NICs each and shapes every link. Only pairs between
the nodes run, since a NIC's traffic to itself never reaches a link.
"""

import shlex
import sys

import interleave

NODES, NICS = 2, 2
WARMUPS, ITERATIONS = 3, 10
# A full packet's payload over its Ethernet frame, which is what the shaper counts.
EFFICIENCY = 4096 / 4154

SWEEPS = """
export TB_NUM_RANKS=$LAB_NODES TB_RANK=$LAB_RANK TB_MASTER_ADDR=node0 NIC_TRAFFIC_CLASS=128
export NIC_PAIRS=remote NUM_WARMUPS={warmups} NUM_ITERATIONS={iterations}
for round in $(seq {rounds}); do
    lab_barrier "$round"
    start=$EPOCHREALTIME
    {executable} nicp2p {num_bytes} >/run/output 2>&1 || {{ cat /run/output; exit 1; }}
    ((LAB_RANK)) || echo "sweep $start $EPOCHREALTIME"
done
"""


def wire_seconds(num_bytes: int, mbit: int) -> float:
    """Each NIC sends to each NIC of the other node in turn, one direction at a time."""
    steps = NODES * NICS
    return steps * (WARMUPS + ITERATIONS) * num_bytes * 8 / (mbit * 1e6 * EFFICIENCY)


def main() -> int:
    parser = interleave.argument_parser(__doc__, rounds=5)
    parser.add_argument("--mbit", type=interleave.positive, default=16,
                        help="rate of each link (default: 16)")
    parser.add_argument("--bytes", type=interleave.positive, default=1 << 20,
                        help="size of each transfer (default: 1 MiB)")
    options = parser.parse_args()

    wire = wire_seconds(options.bytes, options.mbit)
    limit = int(120 + options.rounds * (2 * wire + 30))
    shaping = "\n".join(
        f"tc qdisc add dev n{node}p{nic} root tbf rate {options.mbit}mbit burst 9k limit 8m"
        for node in range(NODES) for nic in range(NICS))
    sweeps = SWEEPS.format(warmups=WARMUPS, iterations=ITERATIONS, rounds=options.rounds,
                           executable=shlex.quote(str(options.build / "TransferBench")),
                           num_bytes=options.bytes)
    output = interleave.output_of(
        [interleave.SOURCE_DIR / "scripts/roce-lab", "--nodes", NODES, "--nics", NICS,
         "--timeout", limit, "--switch", shaping, "--", sweeps], timeout=limit + 600)

    stamps = [line.split()[1:] for line in output.splitlines() if line.startswith("sweep ")]
    seconds = [float(end) - float(start) for start, end in stamps]
    met = interleave.report("nicp2p over its time on the wire", seconds, [wire] * options.rounds,
                            "s", at_most=1.1)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
