"""Reads the file that scripts/hardware-check writes."""

import json
import re
import tarfile

from support import product

SCRIPT = product.SOURCE_DIR / "scripts" / "hardware-check"
QUICK = ["--build", product.BUILD_DIR, "--rounds", 1, "--size", "64K"]


class Archive:
    def __init__(self, path):
        with tarfile.open(path) as archive:
            self.files = {member.name.removeprefix("hardware-check/"):
                          archive.extractfile(member).read().decode()
                          for member in archive if member.isfile()}
        self.summary = self.files["summary.txt"]
        self.outcomes = {step: outcome for outcome, step in re.findall(
            r"^(passed|FAILED|not run) +(\S+(?: \S+)?)", self.summary, re.MULTILINE)}

    def steps(self, outcome):
        return {step for step, own in self.outcomes.items() if own == outcome}

    def json(self, step):
        return json.loads(self.files[f"{step}.json"])
