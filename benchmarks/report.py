"""The tables and the chart. `results` holds a `Result` for each workload and framework."""

import itertools
import statistics

import numpy as np

from .worker import paired_ratio
from .workloads import WORKLOADS


def ratio(result, ours="kaiten", theirs="torch"):
    return paired_ratio(result[theirs], result[ours])


def table(header, rows):
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines) if rows else ""


def tables(results):
    speed, layouts, memory, means = [], [], [], ""
    for name, result in results.items():
        ours, theirs, compiled = result["kaiten"], result["torch"], result.get("kt.compile")
        times = [f"{each.milliseconds:.2f}" for each in (theirs, ours)]
        speed.append([name, *times, f"{ratio(result):.2f}", f"{ratio(result, 'kt.compile'):.2f}" if compiled else ""])
        memory.append([name, *(f"{each.megabytes:.0f}" if each else "" for each in (ours, compiled, theirs))])
        memory[-1] += [f"{each.added_megabytes:.0f}" for each in (ours, theirs)]
        if "torch-cl" in result:
            ratios = [f"{ratio(result, framework, 'torch-cl'):.2f}" for framework in ("kaiten", "kaiten-cl")]
            layouts.append([name, f"{result['torch-cl'].milliseconds:.2f}", *ratios])
    for size, framework in itertools.product((1, 2), ("kaiten", "kt.compile")):
        names = [name for name in results if WORKLOADS[name].size == size]
        names = [name for name in names if framework == "kaiten" or WORKLOADS[name].large]
        if ratios := [ratio(results[name], framework) for name in names]:
            mean = statistics.geometric_mean(ratios)
            means += f"\nSize {size}, {framework}: geometric mean of {len(names)} {mean:.2f}, lowest {min(ratios):.2f}."
    return "\n".join(
        [
            table(["Workload", "PyTorch, ms", "kaiten, ms", "Ratio", "Ratio compiled"], speed) + means,
            table(["Workload", "PyTorch channels-last, ms", "Ratio", "Ratio with channels-last input"], layouts),
            table(["Peak MB", "kaiten", "Compiled", "PyTorch", "kaiten above import", "PyTorch above import"], memory),
        ]
    )


def draw(results, path):
    from matplotlib.figure import Figure

    results = {name: result for name, result in results.items() if WORKLOADS[name].size == 1}
    figure = Figure(figsize=(7.5, 1.2 + 0.42 * len(results)), layout="constrained")
    ax, places = figure.subplots(), np.arange(len(results))
    for ours, label, colour, shift in (
        ("kaiten", "eager", "darkgray", -0.19),
        ("kt.compile", "compiled", "tab:blue", 0.19),
    ):
        if rows := [(y + shift, ratio(r, ours)) for y, r in zip(places, results.values()) if ours in r]:
            bars = ax.barh(*zip(*rows), height=0.36, color=colour, label=label)
            ax.bar_label(bars, fmt="%.2f×", padding=3, fontsize=9, bbox=dict(color="white", pad=0.3))
    ax.axvline(1, color="black", linewidth=0.8, zorder=0)
    ax.set(
        yticks=places, yticklabels=results, xlabel="kaiten's speed over eager PyTorch's (right of the line is faster)"
    )
    ax.margins(x=0.1)
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="center right", frameon=False)
    figure.savefig(path, dpi=110)
