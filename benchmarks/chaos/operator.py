"""Replays, mends and dismisses dead letters with the `dlq` commands, while producers write on."""

import random
import subprocess
import threading
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from benchmarks.chaos.checker import PARENTS
from benchmarks.chaos.traffic import ORDERED_KEYS
from tests.support.processes import ENFORCER

CLIENT = "operator"
COMMAND_SECONDS = 400  # longer than a replay waits for the relay
KILLED_SHARE = 0.15
KILLED_WITHIN_SECONDS = 6

_DISMISS = ("dismiss", "--why", "chaos")
_PARENT = f'"{PARENTS[0]}"'
DISMISS_MOVES = (*_DISMISS, "--rule", "stream.transitions")
_MEND = (
    *("replay", "--set", "amount=this < 0 ? -this : this"),
    *("--set", f'parent=this == "nobody" ? {_PARENT} : this'),
)
# A letter that broke a stream rule is sent only if that rule is named.
MEND_ALL = (
    *(*_MEND, "--rule", "amount:min", "--rule", "parent:references"),
    *("--rule", "key.partition", "--rule", "key.held"),
)
# Each with its weight. KEY stands for a key that is picked at random.
COMMANDS = {
    MEND_ALL: 3,
    _MEND: 1,
    DISMISS_MOVES: 4,
    # Done twice, or to a good record, this mend would make a wrong amount.
    ("replay", "--rule", "amount:min", "--set", "amount=-amount"): 3,
    ("replay", "--rule", "parent:references", "--set", f"parent={_PARENT}"): 1,
    ("replay",): 1,
    (*MEND_ALL, "--limit", "50"): 1,
    (*MEND_ALL, "--key", "KEY"): 1,
    (*_DISMISS, "--rule", "parent:references"): 1,
    (*_DISMISS, "--rule", "key.held", "--key", "KEY"): 1,
}


class Operator:
    """Runs one command after another, and kills some at a random moment."""

    def __init__(self, contract: Path, flags: Sequence[str], log: Path, seed: int) -> None:
        self.endings: Counter[str] = Counter()
        self.wrongs: Counter[str] = Counter()
        self.planned: deque[Sequence[str]] = deque()  # to run next, and to their end
        self._contract, self._flags, self._log = contract, flags, log
        self._chance = random.Random(seed)
        self._process: subprocess.Popen | None = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Lets the present command end."""
        self._stop.set()
        self._thread.join(COMMAND_SECONDS)

    def close(self) -> None:
        self._stop.set()
        while self._thread.is_alive():
            self.kill()
            self._thread.join(0.1)

    def is_replaying(self) -> bool:
        return self._process is not None and "replay" in self._process.args

    def kill(self) -> None:
        if (process := self._process) is not None:
            process.kill()

    def run(self, words: Sequence[str], killed_after: float | None = None) -> None:
        command = [*ENFORCER, "dlq", words[0], str(self._contract), *words[1:], *self._flags]
        command += ["-X", f"client.id={CLIENT}"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        self._process = process = subprocess.Popen(command, **pipes)
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=killed_after or COMMAND_SECONDS)
        self.wrongs["hung commands"] += process.poll() is None and killed_after is None
        process.kill()
        output, status = process.communicate()[0], process.returncode
        self.wrongs["crashed commands"] += "Traceback" in output or status not in (0, 1, 2, -9)
        # A fault may well make a command give up, which it says with status 2.
        ending = {0: "done", 1: "done", -9: "killed"}.get(status, "failed")
        self.endings[f"{words[0]} {ending}"] += 1
        with self._log.open("a") as log:
            log.write(f"$ dlq {' '.join(words)}\n{output}status {status}\n\n")

    def _work(self) -> None:
        chance = self._chance
        while not self._stop.is_set():
            if self.planned:
                self.run(self.planned.popleft())
                continue
            [words] = chance.choices(list(COMMANDS), list(COMMANDS.values()))
            key, moment = chance.choice(ORDERED_KEYS), chance.uniform(1, KILLED_WITHIN_SECONDS)
            killed_after = moment if chance.random() < KILLED_SHARE else None
            self.run([key if word == "KEY" else word for word in words], killed_after)
