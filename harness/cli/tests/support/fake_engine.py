"""An engine with scripted clocks and faults, on top of the NumPy engine. Options are KEY=VALUE.

fixed, per_row   a call's scripted nanoseconds
device           pose as a GPU; its value is the nanoseconds in a tick, or 0 for a dead timer
role, memory     the role that it declares, and its device's host memory
split            its split calls' parts add up to this many times a call
fault, at        misbehave at this batch size
on_threads       misbehave only on this many threads
refuses          the thread counts whose sessions do not open
fallbacks        the thread counts that it offers as fallbacks
handicap         `fixable` or `stuck`
journal          a file that all of a run's workers lock, count themselves in, and write to
lasts            its blocks last as long as their scripted calls, for the parent's clock
drift            each worker of the run is this factor slower than the one before
leak             each call of a session is this factor slower than the one before
unlucky          the first session on this many threads takes 100 times as long
pilot_stalls     the pilot's every session on this many threads does
stalls           this engine's rounds, from 0, that take 100 times as long at batch `at`
"""

import fcntl
import hashlib
import os
import signal
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[4] / "baselines" / "peers"))
sys.dont_write_bytecode = True

import numpy as np  # noqa: E402

from numpy_engine import NumpyWorker  # noqa: E402

OPTIONS = dict(argument.split("=", 1) for argument in sys.argv[1:])


def number(name, default):
    return float(OPTIONS.get(name, default))


class Fake(NumpyWorker):
    def __init__(self):
        super().__init__()
        self.name = OPTIONS.get("name", "fake")
        self.journal = open(OPTIONS.get("journal", os.devnull), "a+")  # noqa: SIM115
        if "journal" in OPTIONS:
            # Raises if any other worker of the run is still alive.
            fcntl.flock(self.journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self.opened = []
        self.journal.seek(0)
        self.earlier = [line.split() for line in self.journal]
        self.note("start", "cold" if "OVERTAKE_COLD" in os.environ else "warm")

    def note(self, *words):
        print(self.name, *words, file=self.journal, flush=True)

    def identity(self):
        identity = {"library": "fake"}
        if "role" in OPTIONS:
            identity["role"] = OPTIONS["role"]
        if "split" in OPTIONS:
            identity["splits_calls"] = True
        if "device" in OPTIONS:
            memory = OPTIONS.get("memory", "pinned")
            device = {"name": "Fake Card", "kind": "gpu", "host_memory": memory}
            identity["device"] = device | {"rate_ceiling": number("ceiling", 1e15)}
        handicap = OPTIONS.get("handicap")
        if handicap == "stuck" or (handicap == "fixable" and "FAKE_CORE" not in os.environ):
            identity["handicap"] = {"reason": "old kernels", "remedy": {"FAKE_CORE": "new"}}
        return identity

    def schedules(self, program):
        return [{"threads": int(n)} for n in OPTIONS.get("threads", "1").split(",")]

    def _answer(self, request):
        reply = super()._answer(request)
        if "fallbacks" in OPTIONS and request["request"] == "assess":
            reply["fallbacks"] = [{"threads": int(n)} for n in OPTIONS["fallbacks"].split(",")]
        return reply

    def open(self, program, residents, schedule):
        if str(schedule["threads"]) in OPTIONS.get("refuses", "").split(","):
            raise OSError("the kernel is too large")
        self.calls, self.seen, self.previous = 0, set(), None
        self.threads = schedule["threads"]
        self.opened.append(self.threads)
        return super().open(program, residents, schedule)

    def _open(self, request):
        super()._open(request)
        return 0

    def _block(self, request):
        self.is_audit = len(request["series"]) > 1 and request["series"][0] == request["series"][1]
        if len(request["series"]) > 1 and not self.is_audit:
            self.note("exercise", request["exercise_ns"])
        start = time.perf_counter_ns()
        series = super()._block(request)
        if "lasts" in OPTIONS:
            self._inside_ns = sum(call["ns"] for calls in series for call in calls)
            time.sleep(max(0, start + self._inside_ns - time.perf_counter_ns()) / 1e9)
        return series

    def _series(self, session, slots, series):
        calls = super()._series(session, slots, series)
        for call in calls if series.get("split") else []:
            # Each of the first three parts holds the launch, which is a tenth of the call.
            whole = call["ns"] * number("split", 1)
            call["split"] = [int(whole * share) for share in (0.7, 0.2, 0.3, 0.1)]
        return calls

    def ticks(self, nanoseconds):
        return int(nanoseconds / number("device", 0)) if number("device", 0) else 0

    def fence(self, amount):
        return {"host_ns": 20_000 + 50_000 * amount, "ticks": self.ticks(50_000 * amount)}

    def timed_call(self, session, profiled):
        batch = len(session.inputs[0])
        content = b"".join(sorted(row.tobytes() for row in session.inputs[0]))
        digest = hashlib.sha256(content).hexdigest()[:12]
        if not self.is_audit:
            self.note("hit" if digest in self.seen else "call", batch, digest)
        self.seen.add(digest)
        self.calls += 1
        targeted = batch == number("at", 0) and self.threads == number("on_threads", self.threads)
        self.compute(session, OPTIONS.get("fault") if targeted else None)

        starts = [words for words in self.earlier if words[1:] == ["start", "warm"]]
        ns = number("fixed", 1000) + number("per_row", 0) * batch
        ns *= number("drift", 1) ** len(starts) * number("leak", 1) ** self.calls
        ns *= 1 + abs(self.threads - number("best_threads", 1))
        # An engine's first worker is its pilot.
        own_round = sum(words[0] == self.name for words in starts) - 1
        if targeted and str(own_round) in OPTIONS.get("stalls", "").split(","):
            ns *= 100
        unlucky = self.threads == number("unlucky", 0) and self.opened.count(self.threads) == 1
        if (unlucky or self.threads == number("pilot_stalls", 0)) and own_round < 0:
            ns *= 100
        if self.calls == 1:
            return {"ns": int(ns + number("setup", 0))}
        if not profiled:
            return {"ns": int(ns)}
        shares = {"upload": 0.6, "kernel": 0.1, "readback": 0.2}
        return {"ns": int(2 * ns), "ticks": {k: self.ticks(v * ns) for k, v in shares.items()}}

    def compute(self, session, fault):
        out = session.outputs[0]
        if fault == "idle":
            return
        session.call()
        right = out.copy()
        if fault == "zeros":
            out.fill(0)
        elif fault == "nan-once" and self.calls == 2:
            out[-1, 5] = np.nan
        elif fault == "stale" and self.previous is not None:
            np.copyto(out, self.previous)
        elif fault == "last":
            out[-1, -1] += 1e-4
        elif fault == "middle":
            out[len(out) // 2, 7] += 1e-4
        elif fault == "forgetful":
            session.reset()
        elif fault == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        elif fault == "hang":
            time.sleep(3600)
        elif fault == "error":
            raise OSError("cannot open /home/someone/kernel.cl")
        self.previous = right


Fake().serve()
