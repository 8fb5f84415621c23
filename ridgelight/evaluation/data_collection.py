"""Collection of pseudonymous sessions, in the directory layout that `evaluate` reads."""

import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

import tomli_w
from pydantic import Field

from ridgelight.pipeline.sample_processing import process_sample
from ridgelight.settings import Settings
from ridgelight_acquisition.scan import Scan
from ridgelight_acquisition.session_io import is_session, save_session
from ridgelight_core.atomic_write import write_bytes_atomically
from ridgelight_core.errors import InputError
from ridgelight_core.limit_check import LimitCheck
from ridgelight_core.models import FrozenModel
from ridgelight_core.path_validation import validate_empty_directory
from ridgelight_core.text_io import read_toml
from ridgelight_recognition.traits import FingerName

PLAN_FILE_NAME = "study.toml"
_PSEUDONYM_PATTERN = re.compile(r"p-[0-9a-f]{6}")
_PSEUDONYM_BYTE_COUNT = 3


class StudyPlan(FrozenModel):
    """Schema of ``study.toml``: the number of visits per subject and of samples per visit."""

    format: Literal[1]
    trait: Literal["palm", "knuckle"] = "palm"
    finger: FingerName = "forefinger"
    visits: Annotated[int, Field(ge=1, le=1000)] = 2
    samples: Annotated[int, Field(ge=1, le=1000)] = 5


@dataclass(frozen=True)
class IncompleteVisit:
    """A visit and the numbers of its missing samples. Both are numbered from 1."""

    identity: str
    visit: int
    missing_samples: tuple[int, ...]


@dataclass(frozen=True)
class CaptureAttempt:
    """The outcome of one scan. Exactly one of `path` and `failed_check` is set."""

    identity: str
    visit: int
    sample: int
    path: Path | None = None
    failed_check: LimitCheck | None = None


def load_study_plan(directory: Path) -> StudyPlan | None:
    """Return the plan of the study in `directory`, or None if it has no plan file."""
    path = directory / PLAN_FILE_NAME
    return StudyPlan.parse(read_toml(path), path) if path.is_file() else None


class Study:
    """A data collection study. Its directory is its only state, so any run can be resumed.

    Parameters
    ----------
    folder : str or Path
        Directory of the study. A new study is written when collection starts.
    **plan
        ``trait`` ("palm" or "knuckle"), ``finger``, ``visits`` per subject and ``samples`` per
        visit (1 to 1000 each). They configure a new study, and must equal those of an existing one.

    Raises
    ------
    InputError
        If an argument or ``study.toml`` is invalid, or if they differ.
    """

    def __init__(self, folder: str | Path, **plan: Any) -> None:
        if not isinstance(folder, str | PathLike) or folder == "":
            raise InputError(f"expected the path of the study directory, not {folder!r}")
        self.directory = Path(folder)
        self._plan_path = self.directory / PLAN_FILE_NAME
        requested_plan = StudyPlan.parse({"format": 1, **plan}, "study plan")
        self.plan = load_study_plan(self.directory) or requested_plan
        for key in plan:
            stored, requested = getattr(self.plan, key), getattr(requested_plan, key)
            if stored != requested:
                raise InputError(f"{self._plan_path} has {key} = {stored}, not {requested}")

    def list_pseudonyms(self) -> list[str]:
        """Return the sorted pseudonyms of all subjects."""
        if not self._plan_path.is_file():
            raise InputError(f"{self.directory}: no study found; {PLAN_FILE_NAME} is missing")
        names = (path.name for path in self.directory.iterdir() if path.is_dir())
        return sorted(filter(_PSEUDONYM_PATTERN.fullmatch, names))

    def new_pseudonym(self) -> str:
        """Return an unused pseudonym. It is random, so a mistyped one is unlikely to exist."""
        while True:
            identity = f"p-{secrets.token_hex(_PSEUDONYM_BYTE_COUNT)}"
            if not (self.directory / identity).exists():
                return identity

    def resolve_pseudonym(self, identity: str) -> str:
        """Return the stored pseudonym that equals `identity`, ignoring case and outer spaces."""
        pseudonym = str(identity).strip().lower()
        if pseudonym not in self.list_pseudonyms():
            raise InputError(f"{self.directory}: unknown pseudonym {identity!r}")
        return pseudonym

    def list_incomplete_visits(self, identity: str | None = None) -> list[IncompleteVisit]:
        """Return the incomplete visits of `identity`, or by default of all subjects."""
        pseudonyms = (
            self.list_pseudonyms() if identity is None else [self.resolve_pseudonym(identity)]
        )
        return [visit for name in pseudonyms for visit in self._iterate_incomplete_visits(name)]

    def due(self, identity: str, visit: int | None = None) -> IncompleteVisit | None:
        """Return the visit to pass to `collect`.

        Parameters
        ----------
        identity : str
            Pseudonym of a new or returning subject.
        visit : int, optional
            Visit number, from 1; by default the subject's first incomplete visit.

        Returns
        -------
        IncompleteVisit or None
            None if no sample is missing.

        Raises
        ------
        InputError
            If an argument is invalid, or the directory of a new study is not empty.
        """
        if visit is not None and visit not in range(1, self.plan.visits + 1):
            raise InputError(f"no visit {visit!r}: this study has visits 1 to {self.plan.visits}")
        if not self._plan_path.is_file():
            validate_empty_directory(self.directory)
        if not (isinstance(identity, str) and _PSEUDONYM_PATTERN.fullmatch(identity)):
            raise InputError(f"{identity!r} is not a pseudonym", hint="call new_pseudonym()")
        candidates = self._iterate_incomplete_visits(identity)
        return next((entry for entry in candidates if visit in (None, entry.visit)), None)

    def collect(
        self,
        visit: IncompleteVisit | None,
        capture: Callable[[], Scan],
        max_attempts: int = 3,
        gate_limits: dict[str, float] | None = None,
    ) -> Iterator[CaptureAttempt]:
        """Capture the missing samples of a visit, and store those that pass the quality checks.

        Parameters
        ----------
        visit : IncompleteVisit or None
            The result of `due`. None yields nothing.
        capture : callable
            Returns one scan, as ``Scanner.scan`` does.
        max_attempts : int
            Number of consecutive rejected scans after which collection stops.
        gate_limits : dict of str to float, optional
            As in `Settings`. They are not stored, so pass them to `evaluate` too.

        Returns
        -------
        iterator of CaptureAttempt
            One per scan. Scans are captured as it is consumed.

        Raises
        ------
        InputError
            If an argument is invalid, or the subject withdraws during collection.
        """
        if not isinstance(max_attempts, Integral) or max_attempts < 1:
            raise InputError(f"max_attempts must be a positive integer, not {max_attempts!r}")
        if not isinstance(visit, IncompleteVisit | None):
            raise InputError(f"visit must be the result of due(), not {visit!r}")
        if not callable(capture):
            raise InputError(f"capture must be callable, not {type(capture).__name__}")
        fields = {
            "trait": self.plan.trait,
            "finger": self.plan.finger,
            "gate_limits": gate_limits or {},
        }
        settings = Settings.parse(fields, "options")
        return self._capture_samples(visit, capture, max_attempts, settings) if visit else iter(())

    def withdraw_subject(self, identity: str) -> None:
        """Delete the directory of `identity` with all its sessions."""
        shutil.rmtree(self.directory / self.resolve_pseudonym(identity))

    def _capture_samples(
        self,
        visit: IncompleteVisit,
        capture: Callable[[], Scan],
        max_attempts: int,
        settings: Settings,
    ) -> Iterator[CaptureAttempt]:
        if not self._plan_path.is_file():
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_bytes_atomically(self._plan_path, tomli_w.dumps(self.plan.model_dump()).encode())
        (self.directory / visit.identity).mkdir(mode=0o700, exist_ok=True)
        for sample in visit.missing_samples:
            for _ in range(max_attempts):
                scan = capture()
                if failed_check := process_sample(scan, settings).failed_check:
                    yield CaptureAttempt(visit.identity, visit.visit, sample, None, failed_check)
                    continue
                # This raises if the subject withdrew during the capture.
                identity = self.resolve_pseudonym(visit.identity)
                path = self._get_session_path(identity, visit.visit, sample)
                save_session(scan, path)
                yield CaptureAttempt(identity, visit.visit, sample, path)
                break
            else:
                return

    def _iterate_incomplete_visits(self, identity: str) -> Iterator[IncompleteVisit]:
        for visit in range(1, self.plan.visits + 1):
            missing_samples = tuple(
                sample
                for sample in range(1, self.plan.samples + 1)
                if not is_session(self._get_session_path(identity, visit, sample))
            )
            if missing_samples:
                yield IncompleteVisit(identity, visit, missing_samples)

    def _get_session_path(self, identity: str, visit: int, sample: int) -> Path:
        return self.directory / identity / f"visit-{visit}" / f"sample-{sample}"
