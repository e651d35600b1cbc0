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


def composite(step, runs, inputs):
    context = {f"inputs.{name}": value for name, value in inputs.items()}
    context["github.action_repository"] = REPOSITORY
    (inner,) = runs["steps"]
    assert inner["shell"] == "bash" and "${{" not in inner["run"], "an input could reach the shell"
    lines = [f'export GITHUB_ACTION_PATH="$ACTIONS"/{shlex.quote(step["uses"])}']
    for name, template in inner["env"].items():
        value = re.sub(r"\$\{\{ (\S+) \}\}", lambda found: context[found[1]], template)
        lines.append(f"export {name}={shlex.quote(value)}")
    return {"": [*lines, inner["run"]]}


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
