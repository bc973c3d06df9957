"""Runs the NIC presets on simulated NICs, and reads what they print and save."""

import re

from support import gpu_double, hosts
from support.verbs_double import Fabric

CELL = re.compile(r"(?<!\S)(\d+\.\d+|FAIL|N/A)(?!\S)")
QUICK = {"NUM_ITERATIONS": 2, "NUM_WARMUPS": 1, "NIC_QP_TIMEOUT": 8}


def fabric_of(directory, *nodes):
    """A host of its own, without GPUs, for each list of devices."""
    fabric = Fabric(directory)
    for rank, devices in enumerate(nodes):
        fabric.node(*devices,
                    env=hosts.Host(f"host{rank}").settings(directory) | gpu_double.none())
    return fabric


def run_preset(preset, fabric, status=0, size="4M", **env):
    """Rank 0's outcome, once every rank has ended with `status`."""
    ranks = fabric.run(preset, size, env=QUICK | env)
    assert [rank.status for rank in ranks] == [status] * len(ranks), ranks[0].out
    return ranks[0]


def section(outcome, first, last):
    """The lines from the one that holds `first` up to the next that holds `last`."""
    lines = [line.rstrip() for line in outcome.out.splitlines()]
    start = next(i for i, line in enumerate(lines) if first in line)
    end = next(i for i, line in enumerate(lines) if i > start and last in line)
    return lines[start:end + 1]


def cells(lines):
    """Each row that has figures, as numbers, "FAIL" and "N/A"."""
    rows = (CELL.findall(line) for line in lines)
    return [[cell if cell[0] in "FN" else float(cell) for cell in row] for row in rows if row]


def shape(rows):
    """A string for each row: # for a figure above 0, F for FAIL and - for N/A."""
    marks = {"FAIL": "F", "N/A": "-", 0: "0"}
    return ["".join(marks.get(cell, "#") for cell in row) for row in rows]


def masked(lines):
    """The text with each figure, and the padding that its width decides, turned into #."""
    return "".join(re.sub(r" +\d+\.\d+", lambda found: "#".rjust(len(found[0])), line) + "\n"
                   for line in lines)


def pair_matrix(outcome):
    return cells(section(outcome, "Unidirectional copy", "└"))


def transfers(outcome, test=0):
    return [transfer["text"] for transfer in outcome.json["tests"][test]["transfers"]]


def bandwidths(outcome):
    """By (source, destination), as NICs are numbered rank by rank."""
    return {(pair["src"], pair["dst"]): pair["avgBandwidthGbPerSec"]
            for pair in outcome.json["pairs"]}
