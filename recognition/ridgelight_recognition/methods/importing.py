"""Import of a user's method by ``module:attribute``, with its exceptions as input errors."""

import importlib
import inspect
import re
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from ridgelight_core.errors import InputError, RidgelightError
from ridgelight_recognition.methods.method import Method
from ridgelight_recognition.protocols import LabelArray, Scorer

_TARGET_PATTERN = re.compile(r"(?P<module>\w+(?:\.\w+)*):(?P<attribute>\w+(?:\.\w+)*)")


def import_object(target: str, arguments: Mapping[str, Any]) -> Any:
    """Return the object ``module:attribute``. A class or a function is called with `arguments`."""
    match = _TARGET_PATTERN.fullmatch(target)
    if not match or match["module"].endswith(".py"):
        raise InputError(
            "expected package.module:name",
            hint="for the class Name in ./matcher.py, write matcher:Name",
        )
    with _convert_exceptions():
        module = _import_module(match["module"])
        try:
            value = attrgetter(match["attribute"])(module)
        except AttributeError:
            location = getattr(module, "__file__", None) or module.__name__
            raise InputError(f"{location} does not define {match['attribute']}") from None
        if inspect.isclass(value) or inspect.isroutine(value) or isinstance(value, partial):
            return value(**arguments)
    if arguments:
        raise InputError(f"{match['attribute']} is an instance, so it takes no parameters")
    return value


def guard_method(method: Method, context: str) -> Method:
    """Return `method` with its exceptions converted to an `InputError` that names `context`."""

    def guard_function(function: Callable[..., Any]) -> Callable[..., Any]:
        return partial(_call_guarded, context, function)

    def fit_gallery(templates: Sequence[Any], labels: LabelArray) -> Scorer:
        return guard_function(method.fit(templates, labels))

    return replace(
        method,
        extract_template=guard_function(method.extract_template),
        extract_probe=guard_function(method.extract_probe),
        fit=guard_function(fit_gallery),
    )


def _import_module(name: str) -> ModuleType:
    """Import `name`, from the working directory first."""
    directory = str(Path.cwd())
    sys.path.insert(0, directory)
    importlib.invalidate_caches()
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise InputError(f"module {error.name!r} is neither in {directory} nor installed") from None
    finally:
        # In last position it serves the module's deferred imports, and shadows no library.
        sys.path.remove(directory)
        if directory not in sys.path:
            sys.path.append(directory)


def _call_guarded(context: str, function: Callable[..., Any], *arguments: Any) -> Any:
    with _convert_exceptions(f"{context} raised "):
        return function(*arguments)


@contextmanager
def _convert_exceptions(prefix: str = "") -> Iterator[None]:
    try:
        yield
    except RidgelightError:
        raise
    # A script that exits on import would otherwise set the command's exit status.
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{prefix}{type(error).__name__}: {error}{_locate_error(error)}"
        ) from error


def _locate_error(error: BaseException) -> str:
    """Return the innermost source location outside Ridgelight and the installed libraries."""
    libraries = ("<", *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
    for frame, line_number in reversed(list(traceback.walk_tb(error.__traceback__))):
        path, module_name = frame.f_code.co_filename, frame.f_globals.get("__name__", "")
        if not path.startswith(libraries) and not module_name.startswith("ridgelight"):
            return f" ({path}, line {line_number})"
    return ""
