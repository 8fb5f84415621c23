"""Faster loading of cached Numba kernels, for a process that exits after a few decisions."""

import importlib
import sys
from functools import cache
from types import ModuleType, SimpleNamespace
from typing import Any

from numba.core import environment
from numba.core.caching import Cache
from numba.core.runtime import rtsys


@cache
def defer_compiler_setup() -> None:
    """Make Numba import its compiler's libraries only when it compiles, in this process.

    To read its cache, Numba registers all its implementations, and imports each module that a
    kernel inlines, with ``scipy.linalg``. A cached kernel on arrays and numbers needs only the
    runtime. That does not hold for every user's kernel, so only the command line calls this.
    """
    load_overload = Cache.load_overload

    # The caller holds Numba's global compiler lock.
    def load_without_compiler(self: Any, signature: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        target_context.refresh = lambda: None
        environment.importlib = SimpleNamespace(import_module=_get_kernel_module)
        try:
            return load_overload(self, signature, target_context)
        finally:
            environment.importlib = importlib
            del target_context.refresh

    Cache.load_overload = load_without_compiler


def _get_kernel_module(name: str) -> ModuleType:
    """Return the module for a kernel's globals, which nopython code never reads."""
    return sys.modules.get(name) or ModuleType(name)
