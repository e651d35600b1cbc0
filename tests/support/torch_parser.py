"""Prints the flags that an unpacked torch's own parser makes of TORCH_CUDA_ARCH_LIST.

Only that one function is run, so torch's compiled part is not needed.
"""

import ast
import collections
import logging
import os
import sys
import typing
import warnings
from pathlib import Path

tree = ast.parse((Path(sys.argv[1]) / "torch/utils/cpp_extension.py").read_text())
tree.body = [node for node in tree.body if getattr(node, "name", "") == "_get_cuda_arch_flags"]
scope = {**vars(typing), "collections": collections, "os": os, "warnings": warnings, "logger": logging}
exec(compile(tree, "cpp_extension.py", "exec"), scope)
print(*scope["_get_cuda_arch_flags"]())
