"""Turns a workflow's `uses:` steps into shell scripts that do what GitHub's runner would.

usage: render_action.py WORKFLOW OUT   writes OUT/<step id>.sh, to be run with ACTIONS naming the checkout,
and OUT/<step id>-post.sh for an action with a post step
"""

import re
import shlex
import sys
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[2]
REPOSITORY = "example/buildprep"


def text(value):
    return str(value).lower() if isinstance(value, bool) else str(value)


def expanded(template, context):
    """A shell word. An earlier step's output is read when the script runs."""

    def word(at, part):
        if at % 2 == 0:
            return shlex.quote(part) if part else ""
        if output := re.fullmatch(r"steps\.\w+\.outputs\.(\w+)", part):
            return f'"$(sed -n "s/^{output[1]}=//p" "$GITHUB_OUTPUT" | tail -n 1)"'
        return shlex.quote(context[part])

    return "".join(word(*pair) for pair in enumerate(re.split(r"\$\{\{ (\S+) \}\}", text(template)))) or "''"


def condition(inner, context):
    terms = inner["if"].split(" && ") if "if" in inner else []
    tests = ["true" if "always()" in terms else "((status == 0))"]
    for name, operator, value in (term.split() for term in terms if term != "always()"):
        tests.append(f"[[ {expanded('${{ ' + name + ' }}', context)} {operator} {value} ]]")
    return " && ".join(tests)


def composite(step, runs, inputs):
    """GitHub's own actions become calls of `github_service`, which the test must provide."""
    context = {f"inputs.{name}": value for name, value in inputs.items()}
    context["github.action_repository"] = REPOSITORY
    lines = [f'export GITHUB_ACTION_PATH="$ACTIONS"/{shlex.quote(step["uses"])}', "status=0"]
    for inner in runs["steps"]:
        if "uses" in inner:
            given, command = inner["with"], ["github_service", inner["uses"].split("@")[0]]
        else:
            assert inner["shell"] == "bash" and "${{" not in inner["run"], "an input could reach the shell"
            given, command = inner["env"], ["bash", "-eo", "pipefail", "-c", inner["run"]]
        variables = " ".join(f"{name.replace('-', '_')}={expanded(value, context)}" for name, value in given.items())
        lines.append(f"if {condition(inner, context)}; then env {variables} {shlex.join(command)} || status=$?; fi")
    return {"": [*lines, "exit $status"]}


def javascript(step, runs, inputs):
    variables = [f"INPUT_{name.upper()}={value}" for name, value in inputs.items()]
    env = shlex.join(["env", *variables, f"GITHUB_ACTION_REPOSITORY={REPOSITORY}"])
    node = f'node "$ACTIONS"/{shlex.quote(step["uses"])}/'
    return {
        "": ['export GITHUB_STATE="$RUNNER_TEMP/state"', ': >"$GITHUB_STATE"', f"{env} {node}{runs['main']}"],
        "-post": [f'{env} $(sed s/^/STATE_/ "$RUNNER_TEMP/state") {node}{runs["post"]}'],
    }


def render(step):
    action = yaml.safe_load((ROOT / step["uses"] / "action.yml").read_text())
    given = step.get("with", {})
    assert set(given) <= set(action["inputs"]), f"unknown input in {step}"
    inputs = {name: text(given.get(name, spec.get("default", ""))) for name, spec in action["inputs"].items()}
    return (composite if action["runs"]["using"] == "composite" else javascript)(step, action["runs"], inputs)


for job in yaml.safe_load(Path(sys.argv[1]).read_text())["jobs"].values():
    for step in job["steps"]:
        for suffix, lines in render(step).items():
            (Path(sys.argv[2]) / f"{step['id']}{suffix}.sh").write_text("\n".join(["set -eo pipefail", *lines, ""]))
