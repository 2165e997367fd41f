"""Stands in for `xetal` and `xetal-gpu`, with their flags and formats. `bench eval` computes.

BENCH names that binary, and DEVICE the device to list. FAULT makes it misbehave.
"""

import os
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

READING = re.compile(r'(\w+) := (f_loor )?([\d ]+) r_eshape n_umbers \[\]N_GET "(.*)"')
FAULT = os.environ.get("FAULT")


def evaluate(path):
    command = [os.environ["BENCH"], "eval", path, "--precision", "f64"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    print("error[shape]: no such luck" if FAULT == "words" else done.stdout, end="")


def lower(path):
    """Each array that is read from a file becomes a constant. The rest travels in comments."""
    for line in Path(path).read_text().splitlines():
        if found := READING.fullmatch(line):
            name, whole, shape, file = found.groups()
            items = " ".join(Path(file).read_text().split())
            print(f"%{name} = const {'i64' if whole else 'f64'} [{shape}] {items}")
        else:
            print(f"# {line}")
    if FAULT == "host":
        print("evaluated by xetal: y: s_ort is outside the subset", file=sys.stderr)


def bound(path, kind, shape):
    data = Path(path).read_bytes()
    if not data.startswith(b"XTLARR01"):
        return data.decode().split()
    tag, rank = data[8:10]
    assert struct.unpack_from(f"<{rank}Q", data, 16) == tuple(map(int, shape.split()))
    assert (tag == 3) == (kind == "i64")
    return [repr(x) for (x,) in struct.iter_unpack("<" + " fdq"[tag], data[16 + 8 * rank :])]


def run(path, flags):
    flags.remove("--time")
    pairs = list(zip(flags[::2], flags[1::2], strict=True))
    assert {flag for flag, _ in pairs} <= {"--device", "--float", "--bind", "--tile"}, pairs
    files = dict(value.split("=@") for flag, value in pairs if flag == "--bind")
    lines = []
    for line in Path(path).read_text().splitlines():
        if line.startswith("# "):
            lines.append(line[2:])
            continue
        name, op, kind, shape, items = re.fullmatch(
            r"%(\w+) = (\w+) (\w+) \[(.*)\](.*)", line
        ).groups()
        items = " ".join(bound(files[name], kind, shape)) if op == "input" else items
        lines.append(f"{name} := {'f_loat ' * (kind == 'f64')}{shape} r_eshape {items}")
    with tempfile.NamedTemporaryFile("w", suffix=".xtl") as source:
        print(*lines, sep="\n", file=source, flush=True)
        evaluate(source.name)
    times = {
        "opencl:1": "time: setup 1.000 ms, upload 0.200 ms, kernels 0.300 ms (device), "
        "launches 0.400 ms (host), download 0.100 ms, total 2.000 ms",
        "mojo": "mojo time (api=cpu): build 1.000 ms, kernels 0.500 ms (device intervals), "
        "run 0.900 ms (context, uploads, kernels and downloads), total 2.000 ms",
    }
    print("repeat 1", times[dict(pairs)["--device"]], file=sys.stderr)


match sys.argv[1:]:
    case ["devices"]:
        for index, name in enumerate(["Another Card", os.environ["DEVICE"]]):
            print(f"opencl:{index}  {name} (GPU, Maker; OpenCL 1.2), 8 compute units")
        print("mojo  api=cpu")
    case ["lower", path]:
        lower(path)
    case ["run", path] if path.endswith(".xtl"):
        evaluate(path)
    case ["run", path, *flags]:
        run(path, flags)
    case other:
        sys.exit(f"unknown command {other}")
