"""The NumPy engine as a card, with real clocks and one fault: spoiling_engine.py FAULT [NUMBER]"""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[4] / "baselines" / "peers"))
sys.dont_write_bytecode = True

from numpy_engine import NumpyWorker  # noqa: E402

FAULT = sys.argv[1]
NUMBER = float(sys.argv[2]) if len(sys.argv) > 2 else 0


class Spoiling(NumpyWorker):
    def identity(self):
        card = {"name": "Spoiling Card", "kind": "gpu", "host_memory": "pinned"}
        return super().identity() | {"device": card}

    def schedules(self, program):
        return [{}]

    def open(self, program, residents, schedule):
        self.rows = set()
        return super().open(program, residents, schedule)

    def _series(self, session, slots, series):
        self.nth = 0
        return super()._series(session, slots, series)

    def timed_call(self, session, profiled):
        start = time.perf_counter_ns()
        session.call()
        out = session.outputs[0]
        self.nth += 1
        match FAULT:
            case "zeros":
                out.fill(0)
            case "all-but-last-column":
                out[:, :-1] = 0
            case "nth-call" if self.nth == NUMBER:
                out[len(out) // 2] *= 1.001
            case "one-pixel":
                out[-1, 7] += 0.25
            case "recurring-row":
                rows = {row.tobytes() for row in session.inputs[0]}
                if len(rows - self.rows) < len(out) and self.nth > 1:
                    raise ValueError("a row recurs")
                self.rows |= rows
            case "sigmoid-by-tanh":
                # As some libraries compute it: exact to a rounding of 1, and no better.
                out[...] = (2 * out - 1) / 2 + 0.5
        ns = time.perf_counter_ns() - start
        return {"ns": int({"times": ns * NUMBER, "ns": NUMBER}.get(FAULT, ns))}


Spoiling().serve()
