"""The charts in the manual."""

import statistics
from pathlib import Path

Times = dict[str, dict[str, list[float]]]  # By model, then by engine.
Curves = dict[str, list[tuple[float, float, float]]]  # By problem: bytes, and Kiln's and OpenBLAS's share of the limit.

STYLE = {"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}


def draw_speeds(panels: dict[int, Times], yardstick: str, file: Path) -> None:
    """One panel for each thread count, with speeds as multiples of the engine `yardstick`'s."""
    from matplotlib import pyplot

    pyplot.rcParams.update(STYLE)
    figure, rows = pyplot.subplots(len(panels), figsize=(10, 2.8 * len(panels)), squeeze=False, layout="constrained")
    for (axes,), (threads, models) in zip(rows, panels.items(), strict=True):
        engines = list(dict.fromkeys(engine for times in models.values() for engine in times))
        width = 0.8 / len(engines)
        for position, engine in enumerate(engines):
            speeds = {
                index + (position + 0.5) * width - 0.4: statistics.median(times[yardstick]) / statistics.median(own)
                for index, times in enumerate(models.values())
                if (own := times.get(engine)) and yardstick in times
            }
            axes.bar(list(speeds), list(speeds.values()), width, label=engine)
        axes.set_xticks(range(len(models)), list(models))
        axes.set(ylabel=f"Speed / {yardstick}'s", title=f"{threads} thread{'s' if threads > 1 else ''}")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*rows[0][0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    figure.savefig(file, metadata=undated(file))


def draw_efficiencies(rows: dict[int, Curves], file: Path) -> None:
    """A row of panels for each thread count, with one for each routine."""
    from matplotlib import pyplot

    pyplot.rcParams.update(STYLE)
    routines = list(dict.fromkeys(name.split(",")[0] for curves in rows.values() for name in curves))
    size = (2.6 * len(routines), 2.7 * len(rows))
    figure, grid = pyplot.subplots(len(rows), len(routines), figsize=size, squeeze=False, layout="constrained")
    for panels, (threads, curves) in zip(grid, rows.items(), strict=True):
        for name, points in curves.items():
            routine, _, variant = name.partition(",")
            axes = panels[routines.index(routine)]
            sizes, own, peer = zip(*points, strict=True)
            (line,) = axes.semilogx(sizes, [100 * share for share in own], label=variant.replace("dtype=", ""))
            axes.semilogx(sizes, [100 * share for share in peer], ":", color=line.get_color())
        for axes, routine in zip(panels, routines, strict=True):
            axes.set(title=f"{routine}, {threads} thread{'s' if threads > 1 else ''}", ylim=(0, 115))
            axes.set(xlabel="Bytes of operands", ylabel="% of roofline" if axes is panels[0] else "")
            axes.spines[["top", "right"]].set_visible(False)
            axes.legend(frameon=False, loc="lower right")
    figure.suptitle("Kiln in solid lines, OpenBLAS in dotted ones")
    figure.savefig(file, metadata=undated(file))


def undated(file: Path) -> dict[str, None] | None:
    return {"Date": None, "Creator": None} if file.suffix == ".svg" else None
