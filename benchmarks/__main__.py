"""`make bench`: the judge alone, then the relay. Arguments are the relay benchmark's."""

import subprocess
import sys


def run(module: str, *arguments: str) -> int:
    return subprocess.run([sys.executable, "-m", f"benchmarks.{module}", *arguments]).returncode


if __name__ == "__main__":
    partial = any(word.startswith(("--only", "--report", "--help")) for word in sys.argv[1:])
    statuses = [] if partial else [run("judge"), run("judge_variants")]
    statuses.append(run("relay", *sys.argv[1:]))
    sys.exit(any(statuses))  # a process that a signal ended has a negative status
