"""Takes the runnable parts out of the docs and the examples.

usage: examples.py commands FILE..      prints the arguments of each buildprep command
       examples.py configs PAGE..       writes each TOML block to the working folder
"""

import re
import sys
from pathlib import Path

import yaml


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def strings(value):
    if isinstance(value, dict):
        value = [part for key, part in value.items() if key not in ("name", "uses", "key")]
    if isinstance(value, list):
        return [text for part in value for text in strings(part)]
    return [value] if isinstance(value, str) else []


def scripts(file):
    if file.suffix == ".md":
        return blocks(file, "sh")
    return strings(yaml.safe_load(file.read_text())) if file.suffix == ".yml" else [file.read_text()]


what, names = sys.argv[1], sys.argv[2:]
if what == "commands":
    for script in (script.replace("\\\n", " ") for name in names for script in scripts(Path(name))):
        for found in re.finditer(r"(?<!COPY )(?<![\w/.-])buildprep ([a-z]+(?: [^\n|>)#]*)?)(?=[\n|>)#]|$)", script):
            if found[1].split()[0] != "binary":
                print(found[1])
else:
    for number, text in enumerate(text for name in names for text in blocks(Path(name), "toml")):
        Path(f"{number}.toml").write_text(text)
