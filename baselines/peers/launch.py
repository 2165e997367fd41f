"""Starts a peer from sources that are given as arguments, so that `bench` needs no file of them.

The arguments are each module's name and source, the main one first; then `--` and its own.
"""

# ruff: noqa: E402
import sys

# `python -c` searches the current folder first, where a `numpy.py` or a `json.py` may lie.
sys.path[:] = [folder for folder in sys.path if folder]

import json
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType


class Given(MetaPathFinder, Loader):
    def __init__(self, sources: "dict[str, str]") -> None:
        self.sources = sources

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> "ModuleSpec | None":
        return ModuleSpec(name, self) if name in self.sources else None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self.sources[module.__name__], module.__name__, "exec"), vars(module))


def main() -> None:
    end = sys.argv.index("--")
    words, sys.argv[:] = sys.argv[1:end], [sys.argv[1], *sys.argv[end + 1 :]]
    sys.meta_path.insert(0, Given(dict(zip(words[::2], words[1::2]))))  # noqa: B905
    try:
        if sys.version_info < (3, 10):  # noqa: UP036
            raise ImportError(name="version 3.10 or later")
        exec(compile(words[1], words[0], "exec"), {"__name__": "__main__"})
    except ImportError as error:
        message = f"its Python lacks {error.name}; install that, or name another in OVERTAKE_PYTHON"
        print(json.dumps({"reply": "error", "message": message}))


if __name__ == "__main__":
    main()
