"""Runs the GPU presets on a simulated two-socket server, and reads what they ran.

A Transfer is compared as text without ranks, with its SubExecutors: "G0->G0->G1:8". A simulated GPU
moves 50 GB/s over a link, 2000 in its own memory, and at most 50 for each SubExecutor.
"""

import re

from support import doubles, gpu_double, hosts, product

QUICK = {"NUM_ITERATIONS": 2, "NUM_WARMUPS": 0}
SMALL = {"cus": 8, "host_access": True}


def server(directory, count, runtime="hip", name="alpha", each=None, **gpu):
    """Settings for one host. The first half of the GPUs is on NUMA node 0."""
    host = hosts.gpu_server(name, num_gpus=max(count, 2))
    each = {index: {"pci": host.gpu_bus_ids[index]} | (each or {}).get(index, {})
            for index in range(count)}
    return doubles.combine(gpu_double.RUNTIMES[runtime](count, each, **SMALL | gpu),
                           host.settings(directory))


class Bench:
    """Runs presets on the given hosts, one for each rank, and fails on any misuse or leak."""

    def __init__(self, directory, *servers):
        self.dir = directory
        self.servers = servers

    def run(self, *args, status=0, usual=QUICK, **env):
        """Rank 0's outcome, once every rank has ended with `status`."""
        logs = [doubles.Log(self.dir) for _ in self.servers]
        envs = [usual | one | log.settings | env for one, log in zip(self.servers, logs)]
        outcomes = (product.run_ranks(*args, envs=envs, with_json=True) if len(envs) > 1
                    else [product.run(*args, env=envs[0], with_json=True)])
        assert [outcome.status for outcome in outcomes] == [status] * len(envs), outcomes[0].out
        for log in logs if status != 1 else []:
            log.assert_clean()
        return outcomes[0]

    def refusal(self, *args, status=2, **env):
        """The one error of a run that must start no test."""
        outcome = self.run(*args, status=status, **env)
        assert outcome.json["tests"] == []
        [error] = outcome.lines("[ERROR]")
        return error


def bench(directory, count, runtime="hip", **gpu):
    return Bench(directory, server(directory, count, runtime, **gpu))


def cluster(directory, count, *each_rank):
    """Hosts with names of their own, each with its dictionary of settings for `server`."""
    return Bench(directory, *(server(directory, count, name=f"host{rank}", **gpu)
                              for rank, gpu in enumerate(each_rank)))


def ran(outcome, ranks=False):
    """For each test, its Transfers."""
    def spell(transfer):
        text = transfer["text"] if ranks else transfer["text"].replace("R0", "")
        return f"{text}:{transfer['numSubExecs']}"

    return [[spell(transfer) for transfer in test["transfers"]] for test in outcome.json["tests"]]


def figures(outcome):
    return [[transfer["avgBandwidthGbPerSec"] for transfer in test["transfers"]]
            for test in outcome.json["tests"]]


def setting(outcome, group, key):
    """For each test, the value that it ran with."""
    listed = outcome.json["settings"][group][key]
    return [test["changedSettings"].get(group, {}).get(key, listed)
            for test in outcome.json["tests"]]


def rounded(lines):
    """Each row that has figures, to the nearest whole number, with "FAIL" and "N/A" as they are."""
    rows = (re.findall(r"(?<![\w.])(\d+\.\d+|FAIL|N/A)(?![\w.])", line) for line in lines)
    return [[cell if cell[0] in "FN" else round(float(cell)) for cell in row]
            for row in rows if row]
