"""Presentation attacks on enrolled hands, and bona fide presentations, through a station.

All are simulated on the reference rigs. Half are palms and half are knuckles. Enrollment, casts and
bona fide presentations have the full resolution; prints and replays are binned to 640 x 512.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from ridgelight.executor import map_jobs
from ridgelight.gallery.repository import Gallery
from ridgelight.settings import Settings
from ridgelight.station.facade import Station
from ridgelight_acquisition.rig import Rig
from ridgelight_core.errors import Retake
from ridgelight_recognition.presentation_attack_detection import PAD_GATES
from ridgelight_recognition.quality.cast_checks import check_translucency
from ridgelight_recognition.roi import Roi
from ridgelight_sim.presentation import ATTACKS, OPAQUE_MATERIALS, SKIN_TONES, Presentation
from ridgelight_sim.rng import create_rng
from ridgelight_sim.staging import render_scan
from tests.support.failed_lights import render_with_gains
from tests.support.poses import perturb_rig, sample_presentation

TRAITS = ("palm", "knuckle")
# Multiples of 6, so that subject n has skin tone n % 6. No limit was tuned on these subjects.
FIRST_SUBJECTS = (3000, 3024)  # By trait.
RING_SIZE, LIGHT_COUNT = 8, 10
# Further hands run only the main conditions, whose error rates need more attempts.
FULL_HAND_COUNT = 12
MAIN_CONDITION_NAMES = ("opaque cast", "live")


def shuffle_lights(seed: int) -> dict[int, int]:
    return dict(enumerate(create_rng("shuffle", seed).permutation(LIGHT_COUNT).tolist()))


def rotate_or_reflect_lights(seed: int) -> dict[int, int]:
    """Return one of the white ring's 15 symmetries other than the identity."""
    offset = seed % 15 + 1
    sign = 1 if offset < RING_SIZE else -1
    return {index: (offset + sign * index) % RING_SIZE for index in range(RING_SIZE)}


def swap_adjacent_lights(seed: int) -> dict[int, int]:
    first, second = seed % RING_SIZE, (seed + 1) % RING_SIZE
    return {first: second, second: first}


@dataclass(frozen=True)
class Condition:
    """`attempt_count` is per subject. `led_gain` applies to one LED, which differs by attempt."""

    name: str
    attempt_count: int
    kind: str = "live"
    materials: tuple[str, ...] = ("resin",)
    permute_lights: Callable[[int], dict[int, int]] | None = None
    led_gain: float = 1.0
    is_miscalibrated: bool = False

    @property
    def is_bona_fide(self) -> bool:
        return self.kind == "live" and not self.permute_lights


CONDITIONS = (
    *(Condition(kind, 1, kind) for kind in ATTACKS),
    Condition("replay, ambient frame in position", 1, permute_lights=shuffle_lights),
    Condition("replay, ring rotated or mirrored", 1, permute_lights=rotate_or_reflect_lights),
    Condition("replay, two neighbors exchanged", 2, permute_lights=swap_adjacent_lights),
    Condition("opaque cast", 6, "cast", OPAQUE_MATERIALS),
    Condition("clear silicone cast", 1, "cast", ("silicone",)),
    Condition("tinted silicone cast", 1, "cast", ("tinted_silicone",)),
    *(Condition(f"{kind}, one LED dead", 1, kind, led_gain=0) for kind in ATTACKS),
    Condition(
        "replay, two neighbors exchanged, one LED dead",
        2,
        permute_lights=swap_adjacent_lights,
        led_gain=0,
    ),
    Condition("opaque cast, one LED dead", 1, "cast", OPAQUE_MATERIALS, led_gain=0),
    Condition("live", 18),
    Condition("live, one LED dead", 2, led_gain=0),
    Condition("live, one LED at half power", 1, led_gain=0.5),
    Condition("live, miscalibrated rig", 1, is_miscalibrated=True),
)


class AttemptResult(NamedTuple):
    condition: Condition
    skin_tone: str
    outcome: str
    """The gate of a retake, or else the decision."""
    translucency: float | None


def run_attempt(
    station: Station, references: list[Roi], condition: Condition, subject: int, attempt_index: int
) -> AttemptResult:
    trait = station.settings.trait
    is_full_size = condition.is_bona_fide or condition.kind == "cast"
    rig = Rig.reference(trait).binned(1 if is_full_size else 2)
    rng = create_rng(condition.name, subject, attempt_index)
    pose_seed, order_seed = rng.integers(2**31, size=2).tolist()
    material = str(rng.choice(condition.materials))
    scan = render_with_gains(
        perturb_rig(rig, pose_seed) if condition.is_miscalibrated else rig,
        sample_presentation(rig, subject, pose_seed, trait, kind=condition.kind, material=material),
        {int(rng.integers(LIGHT_COUNT)): condition.led_gain},
        condition.permute_lights(order_seed) if condition.permute_lights else None,
    )
    attempt = station.make_attempt(replace(scan, rig=rig), "subject")
    translucency = attempt.sample.roi and attempt.sample.roi.translucency
    outcome = attempt.decision.gate or attempt.decision.decision
    if outcome == "no_match" and translucency:
        # A station checks translucency only after a match, but PAD rates do not depend on one.
        checks = [check_translucency(translucency, roi.translucency) for roi in references]
        if not (all if condition.is_bona_fide else any)(check.passed for check in checks):
            outcome = checks[0].gate
    return AttemptResult(
        condition,
        SKIN_TONES[subject % len(SKIN_TONES)],
        outcome,
        translucency.ratio if translucency else None,
    )


def run_subject(subject_index: int) -> list[AttemptResult]:
    """Enroll one hand and run its conditions. A failure to enroll gives no results."""
    trait = TRAITS[subject_index % 2]
    subject = FIRST_SUBJECTS[subject_index % 2] + subject_index // 2
    rig = Rig.reference(trait)
    hand = sample_presentation(rig, subject).hand
    scans = [render_scan(rig, Presentation(subject, seed, trait, hand)) for seed in (-3, -2, -1)]
    with (
        Gallery.temporary() as gallery,
        Station(gallery, settings=Settings(trait=trait)) as station,
    ):
        samples = [station.process_sample(scan) for scan in scans]
        try:
            station.enroll("subject", samples)
        except Retake:
            return []
        references = [sample.roi for sample in samples if sample.roi]
        return [
            run_attempt(station, references, condition, subject, attempt_index)
            for condition in CONDITIONS
            if subject_index < FULL_HAND_COUNT or condition.name in MAIN_CONDITION_NAMES
            for attempt_index in range(condition.attempt_count)
        ]


def format_row(name: str, results: list[AttemptResult]) -> str:
    outcomes = Counter(result.outcome for result in results)
    rejected_count = sum(outcomes[gate] for gate in PAD_GATES)
    if results[0].condition.is_bona_fide:
        error = f"BPCER {rejected_count / len(results):.1%}"
    else:
        # As in `evaluate`: the attacks that pass every check, whether or not they match.
        error = f"APCER {(outcomes['match'] + outcomes['no_match']) / len(results):.1%}"
    ratios = [result.translucency for result in results if result.translucency]
    ratio_range = f"{min(ratios):.2f} to {max(ratios):.2f}" if ratios else ""
    cells = (
        name,
        len(results),
        rejected_count,
        outcomes["match"],
        error,
        ratio_range,
        dict(outcomes),
    )
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hands", type=int, default=36, help="a multiple of 12 balances the tones")
    hands = list(map_jobs(run_subject, range(parser.parse_args().hands)))
    rows = defaultdict(list)
    for result in (result for results in hands for result in results):
        rows[result.condition.name].append(result)
        if result.condition.name == "live":
            rows[f"live, {result.skin_tone} skin"].append(result)
    print(f"{sum(map(bool, hands))} of {len(hands)} hands enrolled")
    print("| Presentation | Attempts | Rejected by PAD | Accepted | Error | Ratio | Outcomes |")
    print("|---|---|---|---|---|---|---|")
    for name, results in rows.items():
        print(format_row(name, results))


if __name__ == "__main__":
    main()
