"""The ``collect`` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from ridgelight.cli import options
from ridgelight.cli.exit_status import ExitStatus
from ridgelight.cli.output import print_message, print_result
from ridgelight_core.errors import InputError

if TYPE_CHECKING:
    from ridgelight.evaluation.data_collection import Study
    from ridgelight_acquisition.scan import Scan


def register_commands(app: Typer) -> None:
    """Add this module's command to `app`."""
    app.command("collect", rich_help_panel="Study")(collect_samples)


def collect_samples(
    study_directory: Annotated[Path, Argument(metavar="STUDY", help="The study's directory.")],
    identity: Annotated[
        str | None,
        Argument(metavar="PSEUDONYM", help="A returning subject; omit it for a new subject."),
    ] = None,
    rig: options.Rig = None,
    visit: Annotated[
        int | None, Option(help="From 1; by default the subject's first incomplete visit.")
    ] = None,
    visit_count: Annotated[
        int | None, Option("--visits", help="Visits per subject in a new study; 2 by default.")
    ] = None,
    sample_count: Annotated[
        int | None, Option("--samples", help="Samples per visit in a new study; 5 by default.")
    ] = None,
    trait: Annotated[
        str | None, Option(metavar="NAME", help="A new study's trait: palm or knuckle.")
    ] = None,
    finger: Annotated[
        str | None,
        Option(metavar="NAME", help="A new knuckle study's finger; the forefinger by default."),
    ] = None,
    max_attempts: Annotated[
        int, Option("--tries", min=1, help="Stop after this many consecutive retakes.")
    ] = 3,
    gate_limits: options.GateLimits = None,
    list_missing: Annotated[bool, Option("--missing", help="List the missing samples.")] = False,
    withdraw: Annotated[
        bool, Option("--withdraw", help="Delete all data of PSEUDONYM; needs --yes.")
    ] = False,
    is_confirmed: Annotated[bool, Option("--yes", help="Confirm a withdrawal.")] = False,
    as_json: options.Json = False,
) -> None:
    """Record one visit of one subject, for a study that evaluate reads."""
    from ridgelight.evaluation.data_collection import Study

    if sum((rig is not None, list_missing, withdraw)) != 1:
        raise InputError("give one of --rig FILE|sim, --missing and --withdraw")
    plan = options.select_specified(
        trait=trait, finger=finger, visits=visit_count, samples=sample_count
    )
    study = Study(study_directory, **plan)
    identity = None if identity is None else study.resolve_pseudonym(identity)
    if rig is not None:
        limits = options.parse_gate_limits(gate_limits)
        _record_visit(study, identity, visit, rig, max_attempts, limits, as_json)
    elif list_missing:
        _print_missing_samples(study, identity, as_json)
    elif identity is None or visit is not None or not is_confirmed:
        raise InputError("--withdraw deletes all of a subject's visits: give PSEUDONYM and --yes")
    else:
        study.withdraw_subject(identity)
        text = f"Deleted {identity}. Earlier copies, reports and score files are not affected."
        print_result(as_json, {"identity": identity, "withdrawn": True}, text)


def _print_missing_samples(study: Study, identity: str | None, as_json: bool) -> None:
    incomplete_visits = study.list_incomplete_visits(identity)
    for visit in incomplete_visits:
        record = {
            "identity": visit.identity,
            "visit": visit.visit,
            "samples": visit.missing_samples,
        }
        numbers = ", ".join(map(str, visit.missing_samples))
        print_result(as_json, record, f"{visit.identity}  visit {visit.visit}  samples {numbers}")
    subject_count = 1 if identity else len(study.list_pseudonyms())
    missing_count = sum(len(visit.missing_samples) for visit in incomplete_visits)
    text = f"People: {subject_count}. Samples missing: {missing_count}."
    print_result(as_json, {"people": subject_count, "missing": missing_count}, text)


def _record_visit(
    study: Study,
    identity: str | None,
    visit: int | None,
    rig: str,
    max_attempts: int,
    gate_limits: dict[str, float],
    as_json: bool,
) -> None:
    from ridgelight.devices.factory import open_rig

    identity = identity or study.new_pseudonym()
    incomplete_visit = study.due(identity, visit)
    if incomplete_visit is None:
        summary = {"identity": identity, "visit": visit, "stored": 0, "retakes": 0, "missing": 0}
        print_result(as_json, summary, f"Nothing is left to collect from {identity}.")
        return
    visit = incomplete_visit.visit
    visit_fields = {"identity": identity, "visit": visit}
    stored_count = retake_count = 0
    subject_seed = int(identity[2:], 16)
    with open_rig(rig, study.plan.trait, subject_seed, finger=study.plan.finger) as scanner:

        def capture_scan() -> Scan:
            if not scanner.is_simulated and sys.stdin.isatty():
                print_message("Lift the hand, hold it up again, and press Enter.")
                sys.stdin.readline()
            return scanner.scan()

        attempts = study.collect(incomplete_visit, capture_scan, max_attempts, gate_limits)
        print_message(f"Pseudonym {identity}, visit {visit}. Store the name outside the study.")
        for attempt in attempts:
            check = attempt.failed_check
            stored_count += check is None
            retake_count += check is not None
            record = {
                **visit_fields,
                "sample": attempt.sample,
                "source": attempt.path,
                "gate": check and check.gate,
                "reason": check and check.advice,
            }
            outcome = f"retake: {check.advice}" if check else attempt.path
            print_result(as_json, record, f"Sample {attempt.sample}: {outcome}")
    missing_count = len(incomplete_visit.missing_samples) - stored_count
    counts = {"stored": stored_count, "retakes": retake_count, "missing": missing_count}
    text = f"{stored_count} stored, {retake_count} retaken, {missing_count} missing."
    print_result(as_json, visit_fields | counts, f"{identity}, visit {visit}: {text}")
    if missing_count:
        raise Exit(ExitStatus.RETAKE)
