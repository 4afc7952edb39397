"""The one way this package compiles a function."""

import hashlib
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
import platformdirs
from numba.core.caching import FunctionCache

# Sums may be reordered and fused, but infinities and NaN keep their meaning.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
_INTERNAL: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def _cache_folder() -> str | None:
    """A writable folder named after this layer's source, or None.

    Numba notices edits to a function's own file but not to a callee's, hence the name.
    """
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    root = getattr(numba.config, "CACHE_DIR", "") or platformdirs.user_cache_dir("tnexp")
    folder = Path(root, hashlib.sha256(source).hexdigest()[:16])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return str(folder)


_FOLDER = _cache_folder()


class _Cache(FunctionCache):
    """Numba's cache, but a file that cannot be read or written only costs a compilation."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # a full disk, or a damaged index that could not be replaced
            super().save_overload(sig, data)


def jit[F: Callable](function: F) -> F:
    """Compile a function that only Python calls. It releases the GIL, and is cached if possible."""
    return _cached(function, _OPTIONS)


def shared[F: Callable](function: F) -> F:
    """A `jit` that compiled code calls too. Its arithmetic is strict, like a `helper`'s."""
    return _cached(function, _OPTIONS | {"fastmath": False})


def _cached[F: Callable](function: F, options: dict[str, Any]) -> F:
    compiled: Any = numba.njit(nogil=True, **options)(function)
    if _FOLDER:
        config: Any = numba.config
        previous, config.CACHE_DIR = config.CACHE_DIR, _FOLDER
        try:
            compiled._cache = _Cache(function)
        finally:
            config.CACHE_DIR = previous
    return cast(F, compiled)


def helper[F: Callable](function: F) -> F:
    """Compile a function that only compiled code calls, with strict arithmetic.

    Each caller holds a copy that is optimised again, and which copy runs depends on whether the
    code came from the cache. Only strict arithmetic gives the same bits in all of them.
    """
    options: Any = _OPTIONS | _INTERNAL | {"fastmath": False}
    return cast(F, numba.njit(**options)(function))


def melted[F: Callable](function: F) -> F:
    """A `helper` that melts into its caller. It can neither make an array nor return one."""
    options: Any = _OPTIONS | _INTERNAL | {"fastmath": False, "_nrt": False}
    return cast(F, numba.njit(forceinline=True, **options)(function))


def inlined[F: Callable](function: F) -> F:
    """A helper whose sums may be vectorised. So its caller, which it joins, must be a `jit`."""
    return cast(F, numba.njit(forceinline=True, **_OPTIONS, **_INTERNAL)(function))


# Numba compiles a callee again for each literal that it is passed. This makes an ordinary int.
plain: Callable[[int], int] = cast(Any, np.int64)
