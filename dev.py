"""Build mcsparse into .venv, and run that environment's Python with the given arguments.

    python3 dev.py examples/quickstart.py
    python3 dev.py -m pytest

Later runs rebuild only what has changed.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

root = Path(__file__).resolve().parent
environment = root / ".venv"
scripts = sysconfig.get_path("scripts", "venv", {"base": environment, "platbase": environment})
python = Path(scripts, "python")
install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
os.environ["PATH"] = f"{python.parent}{os.pathsep}{os.environ['PATH']}"

if not shutil.which("pip", path=scripts):
    venv.create(environment, symlinks=os.name == "posix", with_pip=True)
build_tools = tomllib.loads((root / "pyproject.toml").read_text())["build-system"]["requires"]
print("Building mcsparse; the first time takes a few minutes.", file=sys.stderr)
for arguments in (
    [*build_tools, "ninja"],
    ["--no-build-isolation", f"--config-settings=build-dir={environment / 'build'}", ".[test]"],
):
    if failure := subprocess.call([*install, *arguments], cwd=root):
        sys.exit(failure)
# -P keeps the source folder, which has no compiled kernels, from shadowing the package.
safe_path = ["-P"] if sys.argv[1:2] in ([], ["-c"], ["-m"]) else []
sys.exit(subprocess.call([python, *safe_path, *sys.argv[1:]]))
