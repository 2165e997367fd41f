"""Measures the regression gate on this machine, by running it many times.

With --slowdown 0, `bench` is held against a copy of itself, and every alarm is false. Otherwise one
cell of the suite, a different one each time, really takes that many percent longer. Other flags,
such as --threshold, --device and --engines, go to the gate.
"""

import argparse
import json
import shlex
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

# A prime, so that a few runs reach across the whole suite.
STRIDE = 7


@dataclass(frozen=True, order=True)
class Cell:
    workload: str
    operations: int
    size: str
    engine: str

    def __str__(self) -> str:
        return f"{self.workload} at {self.size}, {self.engine}"


def gate(bench: Path, base: Path, new: Path, out: Path, flags: list[str]) -> list[str]:
    """The cells that the gate calls slower."""
    command = [bench, "regress", base, "--new", new, "--out", out, "--format", "markdown"]
    ran = subprocess.run([*map(str, command), *flags], capture_output=True, text=True)
    lines = ran.stdout.splitlines()
    slower = [line.split(": ")[1] for line in lines if line.startswith("- Slower: ")]
    if ran.returncode != (1 if slower else 0):
        raise SystemExit(f"the gate itself failed:\n{ran.stdout}{ran.stderr}")
    return slower


def cells(records: Path) -> list[Cell]:
    found: set[Cell] = set()
    for record in records.rglob("*.jsonl"):
        header, *entries = map(json.loads, record.read_text().splitlines())
        workload, axis = header["workload"], header["axis"]
        for entry in (entry for entry in entries if entry["type"] == "point"):
            operations, size = entry["cost"]["operations"], f"{axis} {entry['point'][axis]:,}"
            found.update(Cell(workload, operations, size, engine) for engine in header["engines"])
    return sorted(found)


def wrapper(path: Path, slowed: Path, percent: float, cell: Cell) -> Path:
    command = shlex.join([str(slowed), str(percent), cell.engine, str(cell.operations)])
    path.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    path.chmod(0o755)
    return path


def calibrate(built: Path, runs: int, slowdown: float, flags: list[str], scratch: Path) -> None:
    bench, slowed = (built / "bench").resolve(), (built / "examples" / "slowed").resolve()
    copy = Path(shutil.copy(bench, scratch / "copy"))
    suite: list[Cell] = []
    if slowdown:
        gate(bench, copy, bench, scratch / "survey", flags)
        suite = cells(scratch / "survey")
    caught = false_alarms = 0
    for run in range(runs):
        base, new, planted = copy, bench, None
        if suite:
            cell = suite[run * STRIDE % len(suite)]
            base = wrapper(scratch / "old", slowed, 0, cell)
            new, planted = wrapper(scratch / "new", slowed, slowdown, cell), str(cell)
        start = time.monotonic()
        slower = gate(bench, base, new, scratch / str(run), flags)
        caught += planted in slower
        false_alarms += any(name != planted for name in slower)
        print(f"{time.monotonic() - start:4.0f} s  planted: {planted}  found: {slower}", flush=True)
    print(f"{runs} runs at {slowdown:g}%: {caught} caught, {false_alarms} with a false alarm")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("built", type=Path, help="the folder with bench and examples/slowed")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--slowdown", type=float, default=0, metavar="PERCENT")
    options, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        calibrate(options.built, options.runs, options.slowdown, flags, Path(scratch))


if __name__ == "__main__":
    main()
