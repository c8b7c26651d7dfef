"""Run mcsparse beside the installed peers: python benchmarks [SUITE [ITS OPTIONS]]."""

import subprocess
import sys
from pathlib import Path

suites = {
    path.stem.removeprefix("bench_"): path for path in Path(__file__).parent.glob("bench_*.py")
}
name, *options = sys.argv[1:] or [None]
if name is not None and name not in suites:
    sys.exit(f"{__doc__}\nSuites: {', '.join(sorted(suites))}")
# A process each, so that one suite's idle peer threads cannot slow the next.
for suite in [name] if name else sorted(suites):
    subprocess.run([sys.executable, suites[suite], *options], check=True)
