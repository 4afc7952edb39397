"""The stated limits. Input past one is refused before any work."""

import psutil

from tnexp.errors import InputError

MAX_COLUMNS = 20_000
MAX_LABELS = 1_000
# A job may plan to use this share of the machine's memory.
MEMORY_SHARE = 0.5


def require_memory(needed: float, what: str, advice: str) -> None:
    """Refuse a job whose estimate, in bytes, is past the limit."""
    allowed = MEMORY_SHARE * psutil.virtual_memory().total
    if needed > allowed:
        raise InputError(
            f"{what} needs about {needed / 1e9:,.0f} GB of memory, and the limit is "
            f"{allowed / 1e9:.0f} GB (half of this machine's); {advice}"
        )
