"""The actions that strike every game in a lab at once."""

import os
import shutil
import signal
import sqlite3
from contextlib import closing

from tests.interference.games import action


class Disasters:
    def __init__(self, lab):
        self.lab, self._frozen = lab, None
        self._database, self._backup = lab.directory / "temporal.db", lab.directory / "backup.db"

    @action("worker", "worker-2", "starter")
    def kill(self, name):
        self.lab.kill(name)
        self._frozen = None if name == self._frozen else self._frozen

    @action("worker", "worker-2")
    def freeze(self, name):
        self.thaw()
        os.killpg(self.lab.process(name).pid, signal.SIGSTOP)
        self._frozen = name

    @action()
    def thaw(self):
        if name := self._frozen:
            os.killpg(self.lab.process(name).pid, signal.SIGCONT)
        self._frozen = None

    @action()
    def back_up_temporal(self):
        self._backup.unlink(missing_ok=True)
        with closing(sqlite3.connect(self._database)) as database:
            database.execute("VACUUM INTO ?", [str(self._backup)])

    @action()
    def restore_temporal(self):
        self.lab.process("temporal").kill()
        for path in self.lab.directory.glob("temporal.db*"):
            path.unlink()
        shutil.copy(self._backup, self._database)
        self.lab.start("temporal")
