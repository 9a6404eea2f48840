"""Remove each safety term and check of the proof in turn, and see that a test fails.

    python -m benchmarks.mutants                  # all; exits 1 if any mutant survives
    python -m benchmarks.mutants gain bias:40,41  # some files, or some of their lines

Mutants come from the syntax tree, so a new term is covered unasked; `_changes` lists the kinds.
Only tests/proof/test_NAME.py may catch a mutant of NAME. Each lives in a forked process, so the
checkout is never touched.
"""

import ast
import copy
import gc
import importlib
import math
import os
import signal
import sys
import time
from pathlib import Path
from types import CodeType, FunctionType
from typing import NamedTuple

import pytest
from _pytest.runner import runtestprotocol

import mdpkit.operators.sparse
import mdpkit.proof
from mdpkit.runtime import compiler

TESTS = Path(__file__).resolve().parents[1] / "tests" / "proof"
WRAPPERS = {"up", "down", "above", "below", "abs", "frozen", "freeze", "grounded"}
CLAMPS = {"max", "min", "maximum", "minimum", "fmax", "fmin"}
SURVIVED = 255  # any other exit status is the number of the test that failed


class Mutant(NamedTuple):
    function: ast.FunctionDef
    old: ast.AST
    new: ast.AST

    def __str__(self):
        if isinstance(self.new, ast.Pass):
            return f"{_brief(self.old)}  ->  removed"
        return f"{_brief(self.old)}  ->  {_brief(self.new)}"


def _brief(node):
    return ast.unparse(node).splitlines()[0]


def _called(node):
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "id", None) or getattr(function, "attr", None)


def _changes(node, constants):
    """What `node` becomes when one of its parts is taken away."""
    name = _called(node)
    match node:
        case ast.Call(args=[*_, last]) if name in WRAPPERS:
            yield last
        case ast.Call(args=[ast.Name(wrapper), each]) if name == "map" and wrapper in WRAPPERS:
            yield each
        case ast.Call(args=[numbers]) if name == "rounded_down":
            yield ast.parse(f"np.array({ast.unparse(numbers)}, float)", mode="eval").body
        case ast.Call(func=ast.Attribute(value=array)) if name in ("copy", "clip", "astype"):
            yield array
        case ast.Call(args=[first, second]) if name in CLAMPS:
            yield from (first, second)
        case ast.Call(args=[_, _, _, *_] as operands) if name in CLAMPS:
            for i in range(len(operands)):
                yield ast.Call(node.func, operands[:i] + operands[i + 1 :], [])
        case ast.Call(args=[_, first, second]) if name == "where":
            yield from (first, second)
        case ast.IfExp(body=first, orelse=second):
            yield from (first, second)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.BitAnd() | ast.BitOr() as op, right):
            yield left
            yield ast.UnaryOp(ast.USub(), right) if isinstance(op, ast.Sub) else right
        case ast.BinOp(ast.Constant(int(factor)), ast.Mult(), rest) if factor > 1:
            yield rest
        case ast.BoolOp(op, operands):
            for i in range(len(operands)):
                rest = operands[:i] + operands[i + 1 :]
                yield ast.BoolOp(op, rest) if rest[1:] else rest[0]
        case ast.If(body=body, orelse=orelse):
            yield ast.If(ast.Constant(False), body, orelse)
        case ast.AugAssign() | ast.Assert():
            yield ast.Pass()
        case ast.Expr(value=ast.Call()):  # `require`, and any other call made for its effect
            yield ast.Pass()
        case ast.Constant() | ast.Name():  # a margin, such as 1.01 or 0.999
            value = node.value if isinstance(node, ast.Constant) else constants.get(node.id)
            if isinstance(value, float) and value > 0.5 and 0 < abs(value - round(value)) < 0.11:
                yield ast.Constant(float(round(value)))


def _walk(node):
    """All that runs: not the annotations."""
    yield node
    for field, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and field not in ("annotation", "returns"):
                yield from _walk(child)


def _names(node, context):
    found = (n for n in ast.walk(node) if isinstance(getattr(n, "ctx", None), context))
    return {getattr(n, "id", None) or getattr(n, "attr", None) for n in found} - {None, "self"}


def _error_statements(function):
    """Those from which something called an error is computed."""
    if "error" in function.name:
        return function.body
    wanted, found = {name for name in _names(function, ast.Store) if "error" in name}, []
    for statement in reversed(function.body):
        if isinstance(statement, ast.Assign | ast.AugAssign) and (
            _names(statement, ast.Store) & wanted
        ):
            wanted |= _names(statement, ast.Load)
            found.append(statement)
    return found[::-1]


def mutants(module):
    tree = ast.parse(Path(module.__file__).read_text())
    for top in tree.body:
        for function in top.body if isinstance(top, ast.ClassDef) else [top]:
            if isinstance(function, ast.FunctionDef):
                in_proof = module.__name__.startswith("mdpkit.proof.")
                for statement in function.body if in_proof else _error_statements(function):
                    for node in _walk(statement):
                        for new in _changes(node, vars(module)):
                            yield Mutant(function, node, new)


def _mutated_code(mutant, live):
    """The function, compiled inside a class so that `super()` still finds its cell."""
    function = copy.deepcopy(mutant.function, {id(mutant.old): mutant.new})
    function.decorator_list = []
    function.body += [ast.Expr(ast.Name(cell)) for cell in live.co_freevars]
    holder = ast.parse("class Holder: pass")
    holder.body[0].body = [function]
    code = compile(ast.unparse(ast.fix_missing_locations(holder)), live.co_filename, "exec")
    for name in "Holder", function.name:
        code = next(c for c in code.co_consts if isinstance(c, CodeType) and c.co_name == name)
    return code


def _first_failure(tests):
    for number, test in enumerate(tests):
        if any(report.failed for report in runtestprotocol(test, log=False)):
            return number
    return SURVIVED


class Hunt:
    """A pytest plugin: it collects the tests once, and runs them against each mutant."""

    def __init__(self, modules, lines):
        self.modules, self.lines, self.count, self.survivors = modules, lines, 0, 0

    def pytest_runtestloop(self, session):
        if session.testsfailed:
            pytest.exit("the tests could not be collected", 2)
        functions = [f for f in gc.get_objects() if type(f) is FunctionType]
        for name, module in self.modules.items():
            tests = [test for test in session.items if test.path.name == f"test_{name}.py"]
            began = time.perf_counter()
            if len(tests) >= SURVIVED:
                pytest.exit(f"{name} has more tests than an exit status can number", 2)
            if (failed := _first_failure(tests)) != SURVIVED:
                pytest.exit(f"{tests[failed].nodeid} fails with no mutant", 2)
            limit = math.ceil(5 + 10 * (time.perf_counter() - began))
            own = [f for f in functions if f.__code__.co_filename == module.__file__]
            found = [*mutants(module)]
            if found and self._caught(found[0]._replace(new=found[0].old), own, tests, limit):
                pytest.exit(f"the tests of {name} fail in a fork with nothing removed", 2)
            for mutant in found:
                if not self.lines.get(name) or str(mutant.old.lineno) in self.lines[name]:
                    self.count += 1
                    if not self._caught(mutant, own, tests, limit):
                        self.survivors += 1
                        print(f"{name}:{mutant.old.lineno}: {mutant}", flush=True)
        return True

    def _caught(self, mutant, functions, tests, limit):
        first_line = min(n.lineno for n in [mutant.function, *mutant.function.decorator_list])
        place = mutant.function.name, first_line
        (live,) = (f for f in functions if (f.__code__.co_name, f.__code__.co_firstlineno) == place)
        # Swapped here, so that a mutant which cannot be made stops the run and is not "caught".
        original, live.__code__ = live.__code__, _mutated_code(mutant, live.__code__)
        if not (child := os.fork()):
            try:
                signal.alarm(limit)
                os._exit(_first_failure(tests))
            finally:
                os._exit(SURVIVED)
        live.__code__ = original
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if 0 <= status < SURVIVED:  # the next mutant is a neighbour, so try this test first
            tests.insert(0, tests.pop(status))
        return status != SURVIVED

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item, call):
        """Formatting a traceback would take longer than the test."""
        if call.excinfo:
            return pytest.TestReport(item.nodeid, item.location, {}, "failed", None, call.when)
        return None


def main(arguments):
    files = sorted(Path(mdpkit.proof.__file__).parent.glob("[!_]*.py"))
    modules = {file.stem: importlib.import_module(f"mdpkit.proof.{file.stem}") for file in files}
    modules["sparse"] = mdpkit.operators.sparse
    asked = [argument.partition(":") for argument in arguments]
    lines = {name: numbers.split(",") for name, _, numbers in asked if numbers}
    if asked:
        modules = {name: modules[name] for name, _, _ in asked}
    compiler._interpreter_seconds_left = math.inf  # a compiled kernel would not see its mutant
    hunt, began = Hunt(modules, lines), time.perf_counter()
    options = ["-p", "no:cacheprovider", "-p", "no:terminal", "-s"]
    if status := pytest.main([str(TESTS), *options], [hunt]):
        print("No mutant was tried to the end: first make `pytest tests/proof` pass.")
        return status
    seconds = time.perf_counter() - began
    print(f"{hunt.count} mutants, {hunt.survivors} survived, in {seconds:.0f} s")
    return int(hunt.survivors > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
