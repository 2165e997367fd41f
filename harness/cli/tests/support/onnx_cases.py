"""Puts the `onnx` package's own node test cases through `bench eval`, and counts the outcomes.

    onnx_cases.py BENCH [--engines NAMES] [--device gpu] [--only PATTERN] [--verbose] [--update]

A case gives shapes, axes and the like as inputs. An exporter would store them, and `bench` needs
them stored, so a case that is refused is tried again with more of its inputs as initialisers.
It fails if any case gets a wrong answer, or ends in any way but an answer or a refusal. It also
fails if the cases that get an answer are not those in `onnx_cases.txt`, which `--update` rewrites.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

EXPECTED = Path(__file__).with_suffix(".txt")
FIRST_OPSET = 7
STORING_HELPS = "depends on|has an empty axis|nan_to_num"
OTHER = "another operator"
PASSED, FOLDED, REFUSED, WRONG = "passed", "passed, all inputs stored", "refused", "WRONG"
FLAWED = "agreed with onnx's own evaluator, which fails the case too"
KNOWN = "differed on one engine, in a known way"

# -2.5 is exactly -127.5 steps of 5/255. In f64 the tie goes to the even code; f32 just misses it.
TIE = (WRONG, "on evaluator: y has [25], and should have [26]")
# The squares overflow a half. A device stores them as halves, where the CPU has f32.
OVERFLOW = (REFUSED, "opencl at batch 1: in Mul, these inputs lead to a number that f16 cannot")
DIFFERENCES = {
    ("test_dynamicquantizelinear", "evaluator"): TIE,
    ("test_dynamicquantizelinear_expanded", "evaluator"): TIE,
    ("test_lrn_float16_large_values", "opencl"): OVERFLOW,
}


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def variant(case, inputs, fresh):
    """The model with all but its first `fresh` inputs stored, and the arrays that it takes."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    # A case names the opset in which its operator last changed, and means the same in later ones.
    for opset in model.opset_import:
        unchanged = opset.domain == "" and all(
            node.domain == ""
            and onnx.defs.get_schema(node.op_type, FIRST_OPSET).since_version <= opset.version
            for node in model.graph.node
            if opset.version < FIRST_OPSET
        )
        if unchanged:
            opset.version = max(opset.version, FIRST_OPSET)
    given = list(zip([port.name for port in model.graph.input], inputs, strict=True))
    for name, array in given[fresh:]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    arrays = dict(given[:fresh])
    if not arrays:
        unused = onnx.helper.make_tensor_value_info("unused", onnx.TensorProto.FLOAT, [1])
        model.graph.input.append(unused)
        arrays = {"unused": np.zeros(1, np.float32)}
    return model, arrays


def mismatch(case, expected, found):
    for port, wanted in zip(case.model.graph.output, expected, strict=True):
        wanted = np.asarray(wanted)
        # A cache with no items is left out.
        got = found.get(port.name, np.empty(wanted.shape if wanted.size == 0 else 0))
        if got.shape != wanted.shape:
            return f"{port.name} has the shape {got.shape}, and should have {wanted.shape}"
        if wanted.dtype.kind == "f":
            wide = [array.astype(np.float64) for array in (got, wanted)]
            agree = np.isclose(*wide, rtol=case.rtol, atol=case.atol, equal_nan=True)
        else:
            agree = got == wanted
        if not np.all(agree):
            return f"{port.name} has {got[~agree][:3]}, and should have {wanted[~agree][:3]}"
    return None


def attempt(args, case, fresh, engine, folder):
    inputs, expected = ([as_array(value) for value in side] for side in case.data_sets[0])
    model, arrays = variant(case, inputs, fresh)
    onnx.save(model, folder / "case.onnx")
    plain = {name: a for name, a in arrays.items() if isinstance(a, np.ndarray | np.generic)}
    np.savez(folder / "in.npz", **plain)
    command = [args.bench, "eval", "case.onnx", "--engine", engine]
    command += ["--inputs", "in.npz", "--output", "out.npz"]
    command += ["--device", args.device] if engine == "opencl" else []
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    message = done.stderr.split("error: ")[-1].split("\n")[0]
    if done.returncode == 2:
        is_other = re.search(r"operators are not supported: (?!\S+ with)", message)
        return (OTHER if is_other else REFUSED), message
    if done.returncode:
        return WRONG, f"on {engine}: {message}"
    found = np.load(folder / "out.npz")
    if not (problem := mismatch(case, expected, found)):
        return PASSED, ""
    if not mismatch(case, ReferenceEvaluator(model).run(None, arrays), found):
        return FLAWED, problem
    return WRONG, f"on {engine}: {problem}"


def judged(args, case, fresh, engine, folder):
    verdict, message = attempt(args, case, fresh, engine, Path(folder))
    known, start = DIFFERENCES.get((case.name, engine), (None, ""))
    return (KNOWN if verdict == known and message.startswith(start) else verdict), message


def outcome(args, case):
    count = len(case.model.graph.input)
    with tempfile.TemporaryDirectory() as folder:
        first, *others = args.engines.split(",")
        verdict, message = judged(args, case, fresh := count, first, folder)
        while verdict == REFUSED and re.search(STORING_HELPS, message) and fresh > 0:
            verdict, message = judged(args, case, fresh := fresh - 1, first, folder)
        for engine in others if verdict in (PASSED, FLAWED, KNOWN) else []:
            result, problem = judged(args, case, fresh, engine, folder)
            if result not in (PASSED, FLAWED, KNOWN):
                return result, problem
            if result != PASSED:
                verdict, message = result, problem
    return (FOLDED if verdict == PASSED and fresh == 0 else verdict), message


def changed(args, outcomes):
    """Prints the cases that end otherwise than the list says, and counts them."""
    marks = {PASSED: "", FLAWED: "", KNOWN: "", FOLDED: "stored"}
    found = {name: marks[verdict] for name, (verdict, _) in outcomes.items() if verdict in marks}
    lines = (line.partition(" ") for line in EXPECTED.read_text().splitlines())
    listed = {name: mark for name, _, mark in lines}
    if args.update:
        listed = {name: mark for name, mark in listed.items() if name not in outcomes} | found
        EXPECTED.write_text("".join(f"{n} {listed[n]}".strip() + "\n" for n in sorted(listed)))
    asked = [name for name in sorted({*listed, *found}) if re.search(args.only, name)]
    differing = [name for name in asked if listed.get(name) != found.get(name)]
    for name in differing:
        print(f"not as listed: {name}: {' '.join(outcomes.get(name, ['no such case']))}")
    return len(differing)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=os.path.abspath)
    parser.add_argument("--engines", default="evaluator,blas,opencl")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--only", default="")
    parser.add_argument("--verbose", action="store_true")
    parser.add_argument("--update", action="store_true")
    args = parser.parse_args()
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in collect_testcases() if re.search(args.only, case.name)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = list(pool.map(lambda case: outcome(args, case), cases))

    reasons = defaultdict(list)
    for case, (verdict, message) in zip(cases, outcomes, strict=True):
        if verdict == WRONG or (args.verbose and verdict in (REFUSED, FLAWED)):
            reasons[verdict, message].append(case.name)
    for (verdict, message), names in sorted(reasons.items()):
        print(f"{verdict}: {message} ({len(names)}: {', '.join(names[:3])})")
    counts = Counter(verdict for verdict, _ in outcomes)
    print(f"onnx {onnx.__version__}, {len(cases)} cases on {args.engines}:")
    for verdict in (PASSED, FOLDED, FLAWED, KNOWN, REFUSED, OTHER, WRONG):
        print(f"{counts[verdict]:6} {verdict}")
    changes = changed(args, dict(zip((case.name for case in cases), outcomes, strict=True)))
    sys.exit(1 if counts[WRONG] or not counts[PASSED] or changes else 0)


if __name__ == "__main__":
    main()
