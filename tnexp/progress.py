"""The one progress bar."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(title: str, total: float) -> tqdm[Any]:
    """On standard error, with the time left. A log file gets a line only now and then."""
    return tqdm(
        total=total,
        desc=title,
        bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left",
        mininterval=0.3 if sys.stderr.isatty() else 20,
        maxinterval=60,
        miniters=0,
        smoothing=0,
    )
