"""Puts the `onnx` package's own node test cases through `bench eval`, and counts the outcomes.

    onnx_cases.py BENCH [--engines NAMES] [--device gpu] [--only PATTERN] [--verbose]

A case gives shapes, axes and the like as inputs. An exporter would store them, and `bench` needs
them stored, so a case that is refused is tried again with more of its inputs as initialisers.
It fails if any case gets a wrong answer, or ends in any way but an answer or a refusal.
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

FIRST_OPSET = 11
STORING_HELPS = "depends on|has an empty axis|nan_to_num"
OTHER = "another operator"
PASSED, FOLDED, REFUSED, WRONG = "passed", "passed, all inputs stored", "refused", "WRONG"
FLAWED = "agreed with onnx's own evaluator, which fails the case too"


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
        got, wanted = found[port.name], np.asarray(wanted)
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
    message = done.stderr.strip().split("\n")[-1].removeprefix("error: ")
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


def outcome(args, case):
    count = len(case.model.graph.input)
    with tempfile.TemporaryDirectory() as folder:
        first, *others = args.engines.split(",")
        verdict, message = attempt(args, case, fresh := count, first, Path(folder))
        while verdict == REFUSED and re.search(STORING_HELPS, message) and fresh > 0:
            verdict, message = attempt(args, case, fresh := fresh - 1, first, Path(folder))
        for engine in others if verdict in (PASSED, FLAWED) else []:
            result, problem = attempt(args, case, fresh, engine, Path(folder))
            if result not in (PASSED, FLAWED):
                return result, problem
            if result == FLAWED:
                verdict, message = result, problem
    return (FOLDED if verdict == PASSED and fresh == 0 else verdict), message


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=os.path.abspath)
    parser.add_argument("--engines", default="evaluator,blas,opencl")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--only", default="")
    parser.add_argument("--verbose", action="store_true")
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
    for verdict in (PASSED, FOLDED, FLAWED, REFUSED, OTHER, WRONG):
        print(f"{counts[verdict]:6} {verdict}")
    sys.exit(1 if counts[WRONG] or not counts[PASSED] else 0)


if __name__ == "__main__":
    main()
