"""Results in the form that `qualify` saves, for clusters larger than any test can run."""

import json
import random

CEILING = 49.0
HOSTS_PER_LEAF = 32


def finding(subject, title, kind="slow", severity="fail", **keys):
    return {"severity": severity, "kind": kind, "subject": subject, "title": title,
            "evidence": f"Made-up evidence on {title}.", "advice": "Made-up advice."} | keys


class Run:
    """Hosts on rails, each NIC measured with four partners. Faults are planted by name."""

    def __init__(self, hosts, num_rails=2, with_switches=False, nic_name="mlx5_{}", seed=1):
        self.hosts, self.num_rails, self.seed = hosts, num_rails, seed
        self.nics = [{"rank": rank, "host": host, "nic": nic_name.format(rail), "nicIndex": rail,
                      "active": True, "ceilingGbPerSec": CEILING, "counters": {"linkDowns": 0},
                      "switch": f"leaf{rank // HOSTS_PER_LEAF}-{rail}" if with_switches else None}
                     for rank, host in enumerate(hosts) for rail in range(num_rails)]
        self.faults, self.findings = [], []
        self.settings = {"nic": {"trafficClass": 104}, "preset": {"qualifyLevel": "quick"}}

    def nic(self, host, rail):
        return self.nics[self.hosts.index(host) * self.num_rails + rail]

    def slow_nic(self, host, rail, direction, factor):
        nic = self.nic(host, rail)
        self.faults.append((lambda src, dst: (src is nic and direction != "rx")
                            or (dst is nic and direction != "tx"), factor))
        self.findings.append(finding(
            "nic", f"{host} {nic['nic']} (rank {nic['rank']})", "slow" if factor else "unreachable",
            direction=direction, **{key: nic[key] for key in ("rank", "host", "nic", "nicIndex")}))

    def slow_uplinks(self, leaf, factor):
        self.faults.append(
            (lambda src, dst: (src["switch"] == leaf) != (dst["switch"] == leaf), factor))
        self.findings.append(finding("uplinks", f"the uplinks of {leaf}", switch=leaf))

    def _rows(self):
        noise, count = random.Random(self.seed), len(self.hosts)
        for position, src in enumerate(self.nics):
            for step, shift in ((1, 0), (count // 2, 0), (count // 3 + 1, 0), (count - 1, 1)):
                peer = ((src["rank"] + step) % count * self.num_rails
                        + (src["nicIndex"] + shift) % self.num_rails)
                factor = min([1] + [of for hits, of in self.faults if hits(src, self.nics[peer])])
                rate = round(CEILING * factor * noise.uniform(0.96, 0.99), 3)
                state = "ok" if factor == 1 else "slow" if factor else "unreachable"
                yield [position, peer, rate or None, state, "plan"]

    def _host(self, rank):
        nics = self.nics[rank * self.num_rails:(rank + 1) * self.num_rails]
        return {"hostname": self.hosts[rank],
                "nics": [{"name": nic["nic"], "firmware": nic.get("firmware", "1.0"),
                          "portState": "ACTIVE", "linkLayer": "ethernet", "mtuBytes": 4096,
                          "rateBitsPerSec": 400 * 10**9} for nic in nics]}

    def save(self, path, **keys):
        rows = list(self._rows())
        path.write_text(json.dumps({
            "schema": 1, "tests": [], "status": "ok", "startedAt": "2026-01-31T12:00:00Z",
            "program": {"version": "2.0.0"}, "command": {"name": "qualify", "numBytes": 1 << 25},
            "verdict": "fail" if self.findings else "pass", "incomplete": False,
            "summary": ["Simulated figures."], "findings": self.findings, "nics": self.nics,
            "qualify": {"minRatio": 0.9, "usualRatio": 0.975}, "settings": self.settings,
            "samples": {"total": len(rows), "rows": rows},
            "topology": {"ranks": [self._host(rank) for rank in range(len(self.hosts))]}} | keys))
        return path


def large(with_switches):
    run = Run([f"gpu{rank:04}" for rank in range(1024)], 8, with_switches)
    run.slow_nic("gpu0700", 3, "tx", 0.5)
    run.slow_nic("gpu0123", 6, "both", 0)
    run.slow_nic("gpu0901", 0, "rx", 0.8)
    if with_switches:
        run.slow_uplinks("leaf9-2", 0.7)
    return run
