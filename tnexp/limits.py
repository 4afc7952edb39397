"""The stated limits. Input past one is refused before any work."""

from tnexp.errors import InputError
from tnexp.machine import usable_memory

MAX_COLUMNS = 20_000
MAX_LABELS = 1_000
# NumPy deals out no more rows of a tally than this.
MAX_OBSERVATIONS = 10**9
# A job may plan to use this share of the memory that its process may use.
MEMORY_SHARE = 0.5


def require_memory(needed: float, what: str, advice: str) -> None:
    """Refuse a job whose estimate, in bytes, is past the limit."""
    allowed = MEMORY_SHARE * usable_memory()
    if needed > allowed:
        raise InputError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, and the limit is "
            f"{allowed / 1e9:.1f} GB (half of what this process may use); {advice}"
        )
