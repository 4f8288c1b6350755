"""A bar chart of the engines' speeds."""

import statistics
from pathlib import Path

Times = dict[str, dict[str, list[float]]]  # By model, then by engine.


def draw_speeds(panels: dict[int, Times], yardstick: str, file: Path) -> None:
    """One panel for each thread count, with speeds as multiples of the engine `yardstick`'s."""
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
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
    figure.savefig(file, metadata={"Date": None, "Creator": None} if file.suffix == ".svg" else None)
