"""`blas` against llama.cpp on the CPU, with the same GGUF files and the same threads.

    python3 llama_cpp.py BENCH LLAMA_BENCH FILE.gguf ... [--threads N] [--rounds N]

The two take turns, and each figure is the median of the rounds. llama-bench times itself, checks no
answer and chooses no token. Build it for your CPU: a packaged one may use no vector instructions.
"""

import argparse
import csv
import io
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

PROMPT = 128
TOKENS = 64


def printed(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


def ours(bench: Path, file: Path, threads: int, folder: str) -> list[float]:
    """Tokens a second of `prefill`, and then of `generate`; so too in the next."""
    sizes = ["--batch", 1, "--context", PROMPT, "--rounds", 1, "--budget", 600]
    flags = ["--engines", "blas", "--threads", threads, "--format", "csv", "--dir", folder]
    rows = csv.DictReader(io.StringIO(printed(bench, file, *sizes, *flags)))
    rates = {row["workload"]: 1e9 * int(row["items"]) / float(row["median_ns"]) for row in rows}
    return [rates["prefill"], rates["generate"]]


def theirs(llama_bench: Path, file: Path, threads: int) -> list[float]:
    """The better of its two kinds of attention counts."""
    flags = ["-p", PROMPT, "-n", TOKENS, "-t", threads, "-r", 3, "-ngl", 0, "-fa", "0,1"]
    rows = json.loads(printed(llama_bench, "-m", file, *flags, "-o", "json"))
    return [
        max(statistics.median(row["samples_ts"]) for row in rows if row[count])
        for count in ("n_prompt", "n_gen")
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path)
    parser.add_argument("llama_bench", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    for file in args.files:
        with tempfile.TemporaryDirectory() as folder:
            rounds = [
                ours(args.bench, file, args.threads, folder)
                + theirs(args.llama_bench, file, args.threads)
                for _ in range(args.rounds)
            ]
        rates = [statistics.median(column) for column in zip(*rounds, strict=True)]
        for name, own, other in zip(("prefill", "generate"), rates[:2], rates[2:], strict=True):
            figures = f"blas {own:.1f}, llama.cpp {other:.1f} tokens/s: {own / other:.2f}x"
            print(f"{file.name}, {name}, {args.threads} threads: {figures}", flush=True)


if __name__ == "__main__":
    main()
