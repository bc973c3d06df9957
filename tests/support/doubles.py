"""Settings and logs that all doubles share (the C side is tests/doubles/common/double.h).

    log = doubles.Log(tmp_path)
    env = doubles.combine(verbs_settings, gpu_settings, log.settings, doubles.fail("ibv_alloc_pd"))
    product.run("nicp2p", env=env)
    log.assert_clean()
"""

import json
import os
import struct
import tempfile
from pathlib import Path

from support import product

BUILD_DIR = product.BUILD_DIR / "tests" / "doubles"
VIOLATION_STATUS = 99

LIST_SEPARATORS = {"LD_LIBRARY_PATH": ":", "LD_PRELOAD": ":", "TB_DOUBLE_FAIL": ","}


def combine(*settings):
    """One environment from several. Lists are joined; of any other variable the last one wins."""
    combined = {}
    for name, value in (item for setting in settings for item in setting.items()):
        if name in LIST_SEPARATORS and name in combined:
            value = f"{combined[name]}{LIST_SEPARATORS[name]}{value}"
        combined[name] = value
    return combined


def fail(function, call=1, onwards=False):
    """Settings that fail the `call`th call of `function`, and with `onwards` all later ones."""
    return {"TB_DOUBLE_FAIL": f"{function}:{call}{'+' if onwards else ''}"}


def fail_every(function, period):
    return {"TB_DOUBLE_FAIL": f"{function}:{period}*"}


class Census:
    """The counts of one process while it runs, and after. Give `settings` to that process."""

    TALLY = struct.Struct("i" + "64s" * 256 + "256l")

    def __init__(self, path):
        self.path = path
        path.write_bytes(bytes(2 * self.TALLY.size))
        self.settings = {"TB_DOUBLE_CENSUS": path}

    def _tally(self, position):
        size, *fields = self.TALLY.unpack_from(self.path.read_bytes(), position * self.TALLY.size)
        return {name.rstrip(b"\0").decode(): count
                for name, count in zip(fields[:size], fields[256:])}

    def calls(self):
        return self._tally(0)

    def live(self):
        return self._tally(1)


class Log:
    """What the doubles of one process saw. Give `settings` to that process, and read afterwards."""

    def __init__(self, directory):
        descriptor, path = tempfile.mkstemp(".jsonl", "calls-", directory)
        os.close(descriptor)
        self.path = Path(path)
        self.settings = {"TB_DOUBLE_LOG": self.path}

    def _records(self, key):
        whole_lines = self.path.read_text().split("\n")[:-1]
        return [json.loads(line) for line in whole_lines if line.startswith(f'{{"{key}"')]

    def _values(self, key):
        return [record[key] for record in self._records(key)]

    def _at_exit(self, key):
        reports = self._values(key)
        assert reports, "the process loaded no double, or did not reach exit()"
        return reports[-1]

    def calls(self, *functions, **arguments):
        """Logged calls in order, as dictionaries: of these functions, with these arguments."""
        return [call for call in self._records("call")
                if (not functions or call["call"] in functions)
                and arguments.items() <= call.items()]

    def counts(self):
        """How often each function that can be made to fail was called."""
        return self._at_exit("counts")

    def injected(self):
        """The function of each call that was made to fail."""
        return self._values("injected")

    def violations(self):
        return self._values("violation")

    def leaks(self):
        """Objects and descriptors that were still alive at exit."""
        leaks = {kind: count for kind, count in self._at_exit("live").items() if count != 0}
        descriptors = self._values("descriptor")
        return leaks | ({"descriptors": descriptors} if descriptors else {})

    def assert_clean(self):
        assert not self.violations(), self.violations()
        assert not self.leaks(), f"leaked: {self.leaks()}"
