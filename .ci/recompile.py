"""Compile the C that Cython wrote for one build again, for another compiler, Python or processor.

    python .ci/recompile.py BUILD TARGET COMPILER [FLAG...]

TARGET gets an importable package with the baseline kernels. The flags name Python's headers.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

build, target = (Path(argument).resolve() for argument in sys.argv[1:3])
compiler = sys.argv[3:]
source = Path(__file__).resolve().parents[1] / "mcsparse"


def compile_module(entry: dict[str, str]) -> None:
    flags = shlex.split(entry["command"])
    # The build's own Python is the only include folder that it names by an absolute path.
    flags = [flag for flag in flags if re.match(r"-(D|I[^/]|std=|ffp-contract)", flag)]
    module = target / (entry["output"].partition(".")[0] + ".so")
    command = [*compiler, *flags, "-w", "-shared", "-fPIC", entry["file"], "-o", module, "-lm"]
    subprocess.run(command, cwd=build, check=True)


shutil.copytree(source, target / "mcsparse", ignore=shutil.ignore_patterns("*.so", "__pycache__"))
entries = [
    entry
    for entry in json.loads((build / "compile_commands.json").read_text())
    if entry["file"].endswith(".c") and "_avx" not in entry["output"]
]
with ThreadPoolExecutor(os.cpu_count()) as pool:
    list(pool.map(compile_module, entries))
