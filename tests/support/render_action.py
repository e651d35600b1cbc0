"""Turns a workflow's `uses:` steps into shell scripts that do what GitHub's runner would.

usage: render_action.py WORKFLOW OUT   writes OUT/<step id>.sh, to be run with ACTIONS naming the checkout
"""

import re
import shlex
import sys
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[2]


def text(value):
    return str(value).lower() if isinstance(value, bool) else str(value)


def render(step):
    action = yaml.safe_load((ROOT / step["uses"] / "action.yml").read_text())
    given = step.get("with", {})
    assert set(given) <= set(action["inputs"]), f"unknown input in {step}"
    context = {f"inputs.{name}": given.get(name, spec.get("default", "")) for name, spec in action["inputs"].items()}
    context["github.action_repository"] = "example/buildprep"
    (inner,) = action["runs"]["steps"]
    assert inner["shell"] == "bash" and "${{" not in inner["run"], "an input could reach the shell"
    lines = ["set -eo pipefail", f'export GITHUB_ACTION_PATH="$ACTIONS"/{shlex.quote(step["uses"])}']
    for name, template in inner["env"].items():
        value = re.sub(r"\$\{\{ (\S+) \}\}", lambda found: text(context[found[1]]), template)
        lines.append(f"export {name}={shlex.quote(value)}")
    return "\n".join([*lines, inner["run"], ""])


for job in yaml.safe_load(Path(sys.argv[1]).read_text())["jobs"].values():
    for step in job["steps"]:
        (Path(sys.argv[2]) / f"{step['id']}.sh").write_text(render(step))
