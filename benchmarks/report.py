"""The tables and the chart. `results` holds a `Result` for each workload and framework."""

import statistics

import numpy as np

from .worker import paired_ratio
from .workloads import WORKLOADS


def ratio(result, ours="kaiten", theirs="torch"):
    return paired_ratio(result[theirs], result[ours])


def table(header, rows):
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def tables(results, sgemm_rate, scale):
    speed, layouts, memory = [], [], []
    for name, result in results.items():
        ours, theirs = result["kaiten"], result["torch"]
        # Backward counts as twice the forward pass, and a multiply-add as two operations.
        share = 6 * WORKLOADS[name].multiply_adds * scale / (ours.milliseconds / 1000) / sgemm_rate
        speed.append(
            [
                name,
                f"{ours.milliseconds:.2f}",
                f"{theirs.milliseconds:.2f}",
                f"{ratio(result):.2f}",
                f"{share:.0%}" if share else "",
            ]
        )
        sizes = ours.added_megabytes, theirs.added_megabytes, ours.megabytes, theirs.megabytes
        memory.append([name, *(f"{size:.0f}" for size in sizes)])
        if "torch-cl" in result:
            ratios = [f"{ratio(result, framework, 'torch-cl'):.2f}" for framework in ("kaiten", "kaiten-cl")]
            layouts.append([name, f"{result['torch-cl'].milliseconds:.2f}", *ratios])
    core = [ratio(result) for name, result in results.items() if WORKLOADS[name].core]
    return "".join(
        [
            table(["Workload", "kaiten, ms", "PyTorch, ms", "Ratio", "Share of sgemm"], speed),
            f"\nGeometric mean of {len(core)} workloads: {statistics.geometric_mean(core):.2f}." if core else "",
            f"\nsgemm: {sgemm_rate / 1e9:.0f} GFLOP/s.\n",
            table(["Workload", "PyTorch channels-last, ms", "Ratio", "Ratio with channels-last input"], layouts),
            table(
                ["Peak MB", "kaiten above import", "PyTorch above import", "kaiten in all", "PyTorch in all"], memory
            ),
        ]
    )


def draw(results, path):
    from matplotlib.figure import Figure

    results = {name: result for name, result in results.items() if WORKLOADS[name].core}
    figure = Figure(figsize=(7.5, 1.2 + 0.38 * len(results)), layout="constrained")
    ax, places = figure.subplots(), np.arange(len(results))
    for peer, label, colour, shift in [
        ("torch", "PyTorch as users run it", "tab:blue", -0.19),
        ("torch-cl", "PyTorch channels-last", "darkgray", 0.19),
    ]:
        rows = [
            (y + shift * ("torch-cl" in r), ratio(r, theirs=peer))
            for y, r in zip(places, results.values())
            if peer in r
        ]
        if rows:
            bars = ax.barh(*zip(*rows), height=0.36, color=colour, label=f"against {label}")
            ax.bar_label(bars, fmt="%.2f×", padding=3, fontsize=9, bbox=dict(color="white", pad=0.3))
    ax.axvline(1, color="black", linewidth=0.8, zorder=0)
    ax.set(yticks=places, yticklabels=results, xlabel="kaiten's speed over PyTorch's (right of the line is faster)")
    ax.margins(x=0.1)
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="upper right", frameon=False)
    figure.savefig(path, dpi=110)
