"""Formatting of an evaluation summary as sentences and table cells."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

Summary = Mapping[str, Any]

_EMPTY_CELL = "-"
_HALF_LAST_DIGIT = 5e-5  # Of a percentage with two decimals, as a fraction.
_MIN_P_VALUE = 1e-4


class Table(NamedTuple):
    """A table of formatted cells, whose first column names the rows."""

    title: str
    headers: list[str]
    rows: list[list[str]]


def format_percent(rate: float | None) -> str:
    """Format `rate` with two decimals, or with four if two would round it to 0% or 100%."""
    if rate is None:
        return _EMPTY_CELL
    decimal_count = 4 if 0 < min(rate, 1 - rate) < _HALF_LAST_DIGIT else 2
    return f"{100 * rate:.{decimal_count}f}%"


def format_counts(summary: Summary) -> list[str]:
    """Return one line each on the closed set, the open set, the failures and any limits."""
    closed_set_line = (
        "{identities} identities, {enrolled_samples} enrolled samples, {probes} probes, "
        "{impostor_pairs} non-mated pairs.".format_map(summary)
    )
    open_set = summary["open_set"]
    open_set_line = "Open set: too few subjects to exclude 20% from the gallery."
    if open_set["unenrolled"]:
        search_count = open_set["unenrolled_searches"]
        open_set_line = (
            f"Open set: {open_set['enrolled']} enrolled, {open_set['unenrolled']} unenrolled "
            f"with {search_count} {'search' if search_count == 1 else 'searches'}."
        )
    failure_line = f"Failures to acquire: {summary['failures_to_acquire']}"
    if count_by_gate := summary["failures_by_gate"]:
        gate_counts = ", ".join(f"{gate} {count}" for gate, count in count_by_gate.items())
        failure_line += (
            f" ({format_percent(summary['failure_to_acquire_rate'])}; {gate_counts}). "
            f"Failures to enroll: {summary['failures_to_enroll']}"
        )
    lines = [closed_set_line, open_set_line, failure_line + "."]
    if limits := [f"{name} = {limit:g}" for name, limit in summary["gate_limits"].items()]:
        lines.append(f"Changed limits: {', '.join(limits)}.")
    return lines


def build_tables(summary: Summary, *, is_detailed: bool = False) -> list[Table]:
    """Return the rates of each method, then any at the station's thresholds and of attacks."""
    methods = summary["methods"].values()
    rate_rows = [_format_cells(rates, bool(summary["failures"]), is_detailed) for rates in methods]
    tables = [_create_table("", rate_rows)]
    if station_rates := [rates for rates in methods if rates["thresholds"]]:
        title = (
            "At the station's thresholds, for a false match rate of "
            f"{summary['false_match_rate']:g} per attempt (ISO/IEC 19795-1)"
        )
        columns = [_format_station_cells(rates) for rates in station_rates]
        rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
        tables.append(Table(title, ["Figure", *(rates["method"] for rates in station_rates)], rows))
    if summary["pad_counts"]:
        rows_by_header = _format_attack_cells(summary["pad_counts"], station_rates)
        tables.append(_create_table("Presentation attacks (ISO/IEC 30107-3)", rows_by_header))
    return tables


def _create_table(title: str, rows: Sequence[Mapping[str, str]]) -> Table:
    """Return the table of `rows`, which are cells by header. Empty columns are omitted."""
    headers = [header for header in rows[0] if any(row[header] != _EMPTY_CELL for row in rows)]
    return Table(title, headers, [[row[header] for header in headers] for row in rows])


def _format_station_cells(rates: Summary) -> dict[str, str]:
    counts, thresholds = rates["error_counts"], rates["thresholds"]
    verification_range = dict.fromkeys(f"{value:.4g}" for value in thresholds["verification"])
    return {
        "EER, at its own threshold": format_percent(rates["eer"]),
        "Verification threshold": " to ".join(verification_range),
        "FMR": _format_count(*counts["fmr"]),
        "FNMR": _format_count(*counts["fnmr"]),
        "FRR, with failures to acquire": _format_count(*counts["frr"]),
        "Identification threshold": f"{thresholds['identification']:.4g}",
        "FPIR": _format_count(*counts["fpir"]),
        "FNIR": _format_count(*counts["fnir"]),
    }


def _format_attack_cells(counts: Summary, station_rates: Sequence[Summary]) -> list[dict[str, str]]:
    rows = [
        {
            "Presentation": kind,
            "APCER": _format_count(*counts["apcer"][kind]),
            "BPCER": _EMPTY_CELL,
            "Non-response": _format_count(*counts["apnrr"][kind]),
            **{
                f"IAPAR of {rates['method']}": _format_count(
                    *rates["error_counts"]["iapar"].get(kind, (0, 0))
                )
                for rates in station_rates
            },
        }
        for kind in counts["apcer"]
    ]
    bona_fide_cells = {
        "Presentation": "bona fide",
        "BPCER": _format_count(*counts["bpcer"]),
        "Non-response": _format_count(*counts["bpnrr"]),
    }
    return [*rows, dict.fromkeys(rows[0], _EMPTY_CELL) | bona_fide_cells]


def _format_count(error_count: int, trial_count: int) -> str:
    if not trial_count:
        return _EMPTY_CELL
    return f"{format_percent(error_count / trial_count)} ({error_count} of {trial_count})"


def _format_cells(rates: Summary, has_failures: bool, is_detailed: bool) -> dict[str, str]:
    cells = {
        "Method": rates["method"],
        "Rank-1": format_percent(rates["rank1"]),
        "Rank-1 interval": _format_interval(*rates["rank1_interval"]),
        "Published": format_percent(rates["published_rank1"]),
        "With failures": format_percent(rates["rank1_of_attempts"] if has_failures else None),
        "EER": format_percent(rates["eer"]),
        "EER interval": _format_interval(*rates["eer_interval"]),
    }
    if is_detailed:
        cells["FNMR at FMR 0.1%"] = format_percent(rates["fnmr_at_fmr"]["0.001"])
        cells["FNIR at FPIR 1%"] = format_percent(rates["fnir_at_fpir"]["0.01"])
        cells["AUC"] = f"{rates['auc']:.5f}"
        cells["DeLong p"] = _format_p_value(rates["delong_p"])
    return cells | {"ms per search": f"{rates['identification_ms']:.2f}"}


def _format_interval(low: float, high: float) -> str:
    return f"{format_percent(low).removesuffix('%')} to {format_percent(high)}"


def _format_p_value(p_value: float | None) -> str:
    if p_value is None:
        return _EMPTY_CELL
    return f"< {_MIN_P_VALUE:g}" if p_value < _MIN_P_VALUE else f"{p_value:.2g}"
