"""Training and held-out NLL, side by side."""

from matplotlib.figure import Figure

from tnexp.plots.style import dataset_title, draw_models, legend, panels
from tnexp.runner.results import Result

_PARTS = {"nll": "training", "valid_nll": "validation", "test_nll": "test"}


def figures(result: Result) -> dict[str, Figure]:
    """A row of panels for each table, on one scale. Each point is a mean over the splits."""
    frame = result.frame
    views = [(name, part) for name in frame["dataset"].unique() for part in _PARTS]
    titles = [f"{dataset_title(name, 28)}, {_PARTS[part]}" for name, part in views]
    figure, grid = panels(titles, size=(3.7, 3.2 if len(views) == 3 else 2.3))
    for k, ((name, part), axes) in enumerate(zip(views, grid, strict=True)):
        if k % 3:
            axes.sharey(grid[k - k % 3])
        else:
            axes.set_ylabel("NLL (nats per row)")
        draw_models(axes, frame[frame["dataset"] == name], part)
    legend(figure)
    return {"": figure}
