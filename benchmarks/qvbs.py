"""Questions of the Quantitative Verification Benchmark Set, beside Storm's sound default."""

import json
import re
import tempfile
from pathlib import Path
from typing import Any

import mdpkit as mk
from benchmarks.timing import Side, Targets, row, table, take_turns

EACH, MEAN = 1.5, 2.5


def compare(folder: Path, targets: Targets) -> None:
    """`folder` holds the PRISM programs, and an `index.json` of questions and published values."""
    table("Question", "States", "Storm, s", "mdpkit, s", "Ratio", "Relative error")
    ratios = [
        _ask(folder, question, targets)
        for question in json.loads((folder / "index.json").read_text())
    ]
    targets.mean("QVBS", ratios, MEAN)


def _ask(folder: Path, question: dict[str, Any], targets: Targets) -> float:
    import stormpy

    text = question["property"]
    program = stormpy.parse_prism_program(str(folder / question["file"]))
    properties = stormpy.parse_properties(text, program)
    program, properties = stormpy.instantiate_constants(program, question["constants"], properties)
    model, sound = stormpy.build_model(program, properties), stormpy.environments.sound()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.umb")
        stormpy.io.export_to_umb(model, str(path))
        target = re.findall(r"F (.*) \]", text)[0]
        if '"' not in target:  # Storm turns an expression of variables into a label
            target = next(label for label in model.labeling.get_labels() if "=" in label)
        asked = {"reach" if text.startswith("P") else "until": target, "minimize": "min=" in text}
        theirs, ours = take_turns(
            Side(
                lambda: model, lambda m: stormpy.model_checking(m, properties[0], environment=sound)
            ),
            Side(lambda: mk.load(path), lambda mdp: mk.solve(mdp, **asked).start_value),
        )
    published = question["published_value"]
    errors = [
        abs(value / published - 1)
        for value in (ours.result, theirs.result.get_finite_value_vector()[model.initial_states[0]])
    ]
    assert max(errors) <= 1e-6, errors
    name, ratio = (
        f"{question['file'].removesuffix('.prism')} {question['name']}",
        theirs.run / ours.run,
    )
    row(name, f"{model.nr_states:,}", theirs.run, ours.run, f"{ratio:.1f}x", f"{errors[0]:.0e}")
    targets.check(name, ratio, EACH)
    return ratio
