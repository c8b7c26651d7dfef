"""Draw docs/benchmarks/headline.svg from the table in the page beside it."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

folder = Path(__file__).resolve().parents[1] / "docs" / "benchmarks"
row = r"^\| \[(.*)\]\(.*\) \| (.*) \| ([\d.]+) \| ([\d.]+) \|$"
rows = re.findall(row, (folder / "index.md").read_text(), re.MULTILINE)[::-1]
labels = [f"{work}, against {peer}".replace("`", "") for work, peer, _, _ in rows]
means, worsts = ([float(cells[column]) for cells in rows] for column in (2, 3))

plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "mcsparse"})
figure, axes = plt.subplots(figsize=(9.5, 6.4), layout="constrained")
bars = axes.barh(labels, [mean - 1 for mean in means], left=1, color="#8fb8de", label="Mean")
axes.bar_label(bars, [f"{mean:.1f}x" for mean in means], padding=4)
axes.plot(worsts, labels, "o", color="#12355b", label="Worst case")
axes.axvline(1, color="black", linewidth=1)
axes.set(xscale="log", xlim=(0.1, 28), xlabel="Times as fast as the peer")
axes.set_xticks([0.25, 0.5, 1, 2, 4, 8, 16], ["0.25", "0.5", "1", "2", "4", "8", "16"])
axes.minorticks_off()
axes.spines[["top", "right"]].set_visible(False)
axes.legend(loc="lower left", frameon=False)
figure.savefig(folder / "headline.svg", metadata={"Date": None, "Creator": None})
