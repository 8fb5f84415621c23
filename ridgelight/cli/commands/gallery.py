"""The ``gallery`` commands."""

import os
import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option, Typer, prompt

from ridgelight.cli import options
from ridgelight.cli.exit_status import ExitStatus, get_exit_status
from ridgelight.cli.output import (
    format_error,
    print_error,
    print_message,
    print_result,
    print_warning,
    track_progress,
)
from ridgelight_core.errors import InputError, RidgelightError

if TYPE_CHECKING:
    from ridgelight.gallery.repository import Gallery

NameOrId = Annotated[str, Argument(metavar="NAME", help="The person's name, or their id.")]
BackupPath = Annotated[Path, Argument(metavar="FILE", help="The backup.")]
PassphrasePath = Annotated[
    Path | None,
    Option(
        "--passphrase-file",
        metavar="FILE",
        help="Read the passphrase from this file, instead of RIDGELIGHT_PASSPHRASE or a prompt.",
    ),
]
Confirmation = Annotated[bool, Option("--yes", help="Confirm; it cannot be undone.")]
AllowCorrupt = Annotated[
    bool, Option("--allow-corrupt", help="Copy the gallery even if records fail verification.")
]


def register_commands(app: Typer) -> None:
    """Add this module's command group to `app`."""
    group = Typer(no_args_is_help=True, help="Manage people, the audit log, backups and the key.")
    group.command("list")(list_people)
    group.command("info")(show_info)
    group.command("history")(show_history)
    group.command("rename")(rename_person)
    group.command("delete")(delete_person)
    group.command("backup")(back_up_gallery)
    group.command("restore")(restore_gallery)
    group.command("import")(import_directory)
    group.command("credential")(set_credential)
    group.command("remove")(remove_instance)
    group.command("export")(export_person_data)
    group.command("retention")(configure_retention)
    group.command("rotate-key")(rotate_gallery_key)
    app.add_typer(group, name="gallery", rich_help_panel="Run")


def list_people(location: options.Gallery, as_json: options.Json = False) -> None:
    """List the enrolled people."""
    with _open_gallery(location) as gallery:
        people = gallery.people()
    if not people:
        print_message("nobody is enrolled")
    for person in people:
        sample_counts = Counter(sample.label for sample in person.samples)
        record = {
            "name": person.name,
            "id": person.id,
            "enrolled": person.enrolled.isoformat(),
            "samples": len(person.samples),
            "traits": sample_counts,
            "credential": None if person.credential is None else str(person.credential),
        }
        text = ", ".join(f"{instance} x {count}" for instance, count in sample_counts.items())
        print_result(as_json, record, f"{person.name}: {text or 'no samples'}")


def show_info(location: options.Gallery, as_json: options.Json = False) -> None:
    """Show the gallery's size and revision, and the path of its key."""
    with _open_gallery(location) as gallery:
        record = {
            "id": gallery.id,
            "revision": gallery.get_version().revision,
            "people": gallery.count_people(),
            "samples": gallery.count_samples(),
            "key": gallery.key_path,
        }
    print_result(as_json, record, "\n".join(f"{key}: {value}" for key, value in record.items()))


def show_history(
    location: options.Gallery,
    limit: Annotated[
        int, Option(min=1, max=10**9, metavar="N", help="Show only the newest N events.")
    ] = 100,
    as_json: options.Json = False,
) -> None:
    """Show the audit log of decisions and changes."""
    with _open_gallery(location) as gallery:
        events = gallery.list_events(limit)
    for event in reversed(events):
        timestamp = event.time.isoformat(timespec="seconds")
        person = event.name or event.person
        columns = (
            timestamp,
            event.kind,
            event.detail.get("decision") or event.detail.get("reason"),
            f"claimed: {person}" if event.claimed else person,
            event.station and f"({event.actor} at {event.station})",
        )
        record = vars(event) | {"time": timestamp, "claimed": event.claimed}
        print_result(as_json, record, "  ".join(filter(None, columns)))


def rename_person(
    name: NameOrId,
    new_name: Annotated[str, Argument(metavar="NEW_NAME")],
    location: options.Gallery,
    as_json: options.Json = False,
) -> None:
    """Change a person's name."""
    name = name.strip()
    with _open_gallery(location) as gallery:
        new_name = gallery.rename(name, new_name)
    print_result(as_json, {"name": new_name, "was": name}, f"{name} is now {new_name}")


def delete_person(
    name: NameOrId,
    location: options.Gallery,
    is_confirmed: Confirmation = False,
    as_json: options.Json = False,
) -> None:
    """Remove a person from the gallery, the recordings and running stations."""
    with _open_gallery(location) as gallery:
        if not is_confirmed:
            raise InputError(f"deleting {name!r} cannot be undone: add --yes")
        recording_count = gallery.delete(name)
    note = gallery.deletion_note
    if gallery.database.path is None:
        note += " Run 'ridgelight gallery rotate-key'."
    record = {"deleted": name, "recordings": recording_count, "note": note}
    noun = "recording" if recording_count == 1 else "recordings"
    print_result(as_json, record, f"deleted {name}, and {recording_count} {noun}. {note}")


def set_credential(
    name: NameOrId,
    location: options.Gallery,
    credential: Annotated[str | None, Argument(metavar="[NUMBER]", help="Decimal.")] = None,
    should_clear: Annotated[bool, Option("--clear", help="Remove the credential.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show, set or clear the number by which a door controller knows a person."""
    if should_clear and credential is not None:
        raise InputError("give either a number or --clear, not both")
    with _open_gallery(location) as gallery:
        person_id = gallery.resolve_person_id(name)
        if should_clear or credential is not None:
            gallery.set_credential(person_id, credential)
        number = gallery.get_credential(person_id)
    credential = None if number is None else str(number)
    record = {"name": name, "credential": credential}
    print_result(as_json, record, f"{name}: {credential or 'no credential'}")


def remove_instance(
    name: NameOrId,
    location: options.Gallery,
    trait: options.Trait = "palm",
    hand: Annotated[
        Literal["left", "right"] | None, Option(help="Omit it for samples without a side.")
    ] = None,
    finger: Annotated[str | None, Option(metavar="NAME", help="For a knuckle.")] = None,
    is_confirmed: Confirmation = False,
    as_json: options.Json = False,
) -> None:
    """Remove one palm, knuckle or ear, as 'gallery list' names it, and keep the person."""
    with _open_gallery(location) as gallery:
        person_id = gallery.resolve_person_id(name)
        if not is_confirmed:
            raise InputError(f"removing a {trait} of {name!r} cannot be undone: add --yes")
        sample_count = gallery.remove_instance(person_id, trait, hand, finger)
    text = f"removed {sample_count} of the samples of {name}. Recordings remain until they expire."
    print_result(as_json, {"name": name, "removed": sample_count}, text)


def export_person_data(
    name: NameOrId,
    output_path: Annotated[Path, Argument(metavar="FILE", help="A new .zip file.")],
    location: options.Gallery,
    as_json: options.Json = False,
) -> None:
    """Write everything that is held on one person to an unencrypted archive."""
    from ridgelight.gallery.person_export import export_person
    from ridgelight_core.atomic_write import create_file_atomically

    if output_path.exists():
        raise InputError(f"{output_path} already exists", hint="choose a new name for the export")
    with (
        _open_gallery(location) as gallery,
        create_file_atomically(output_path) as temporary_path,
        temporary_path.open("wb") as file,
    ):
        export_person(gallery, gallery.resolve_person_id(name), file)
    text = f"wrote {output_path}, which contains unencrypted biometric data"
    print_result(as_json, {"export": output_path}, text)


def configure_retention(
    location: options.Gallery,
    days: Annotated[
        float | None, Option("--days", metavar="DAYS", help="Remove older events, from now on.")
    ] = None,
    is_unlimited: Annotated[bool, Option("--unlimited", help="Keep all events.")] = False,
    is_confirmed: Confirmation = False,
    as_json: options.Json = False,
) -> None:
    """Show or limit how long the audit log is kept."""
    from ridgelight.gallery.audit_retention import get_audit_retention, set_audit_retention

    if is_unlimited and days is not None:
        raise InputError("give either --days or --unlimited, not both")
    if days is not None and not is_confirmed:
        raise InputError(f"removing events older than {days:g} days cannot be undone: add --yes")
    with _open_gallery(location) as gallery:
        is_change = is_unlimited or days is not None
        event_count = set_audit_retention(gallery, days) if is_change else 0
        days = get_audit_retention(gallery)
    text = f"audit events are kept {f'for {days:g} days' if days else 'forever'}"
    text += f"; removed {event_count}" if event_count else ""
    print_result(as_json, {"days": days, "removed": event_count}, text)


def rotate_gallery_key(
    location: options.Gallery,
    is_leaked: Annotated[
        bool,
        Option("--leaked", help="Do not let holders of the old key, or other machines, follow."),
    ] = False,
    is_confirmed: Confirmation = False,
    as_json: options.Json = False,
) -> None:
    """Encrypt the gallery with a new key, so that nothing deleted stays readable."""
    from ridgelight.gallery.key_rotation import rotate_key

    with _open_gallery(location) as gallery:
        if not is_confirmed:
            raise InputError(
                "a rotation makes every file copy and SQL dump of the gallery unreadable, "
                "except those from 'gallery backup': add --yes"
            )
        other_paths = rotate_key(gallery, hand_over=not is_leaked)
    for path in other_paths:
        print_warning(
            f"{path}, the key of another copy of this gallery, may decrypt deleted rows: "
            "rotate it too unless you have, and keep it as long as that copy"
        )
    advice = "Copy it to the other machines" if is_leaked else "Other machines update their own"
    text = f"the new key is {gallery.key_path}. {advice}. Make a new backup."
    print_result(as_json, {"key": gallery.key_path, "other_keys": other_paths}, text)


def back_up_gallery(
    backup_path: BackupPath,
    location: options.Gallery,
    passphrase_path: PassphrasePath = None,
    allow_corrupt: AllowCorrupt = False,
    as_json: options.Json = False,
) -> None:
    """Verify the gallery, and write it with its key to one passphrase-encrypted file."""
    from ridgelight.gallery.backup import back_up

    with _open_gallery(location) as gallery:
        passphrase = _read_passphrase(passphrase_path, confirm=True)
        back_up(gallery, backup_path, passphrase, allow_corrupt=allow_corrupt)
    text = f"wrote {backup_path}; without its passphrase it cannot be restored"
    print_result(as_json, {"backup": backup_path}, text)


def restore_gallery(
    backup_path: BackupPath,
    location: options.Gallery,
    passphrase_path: PassphrasePath = None,
    allow_corrupt: AllowCorrupt = False,
    keep_tokens: Annotated[
        bool, Option("--keep-tokens", help="Keep named clients' tokens, even those revoked since.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Create a new gallery from a backup, on this machine or another."""
    from ridgelight.gallery.backup import restore
    from ridgelight.gallery.client_tokens import list_clients

    passphrase = _read_passphrase(passphrase_path, confirm=False)
    with restore(
        backup_path, location, passphrase, allow_corrupt=allow_corrupt, keep_tokens=keep_tokens
    ) as gallery:
        person_count, gallery_name = gallery.count_people(), gallery.location
        if not keep_tokens and any(client.digest for client in list_clients(gallery)):
            print_warning("the tokens of named clients are revoked: run token issue for each")
    noun = "person" if person_count == 1 else "people"
    text = f"restored {person_count} {noun} to {gallery_name}"
    print_result(as_json, {"gallery": gallery_name, "people": person_count}, text)


def import_directory(
    directory: Annotated[Path, Argument(metavar="DIR", help="DIR/NAME/.../SOURCE")],
    location: options.Gallery,
    trait: options.Trait = "palm",
    finger: options.Finger = "forefinger",
    pixel_mm: options.PixelMm = None,
    add: Annotated[
        bool, Option("--add", help="Let an enrolled name receive another hand, finger or trait.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Enroll a directory of identities."""
    from ridgelight.settings import Settings
    from ridgelight.station.batch_enrollment import import_identities
    from ridgelight.station.facade import Station

    settings = Settings.parse({"trait": trait, "finger": finger, "pixel_mm": pixel_mm}, "options")
    status = ExitStatus.SUCCESS
    with Station(location, settings=settings) as station:
        for name, result in import_identities(station, directory, track_progress, add=add):
            if isinstance(result, RidgelightError):
                reason = format_error(result)
                print_error(f"{name}: {reason}")
                record = {"name": name, "added": 0, "reason": reason}
                print_result(as_json, record, f"{name}: not enrolled")
                status = max(status, get_exit_status(result))
            else:
                print_result(as_json, asdict(result), f"{name}: {result.added} new samples")
    raise Exit(status)


def _open_gallery(location: str) -> Gallery:
    from ridgelight.gallery.repository import Gallery

    return Gallery.open(location)


def _read_passphrase(path: Path | None, *, confirm: bool) -> str:
    """Read the passphrase from anywhere but the command line, which other users can see."""
    if path:
        return path.read_text(encoding="utf-8-sig", errors="surrogateescape").rstrip("\n")
    if "RIDGELIGHT_PASSPHRASE" in os.environ:
        return os.environ["RIDGELIGHT_PASSPHRASE"]
    if sys.stdin.isatty():
        return prompt("Passphrase", hide_input=True, confirmation_prompt=confirm, err=True)
    if passphrase := sys.stdin.readline().rstrip("\r\n"):
        return passphrase
    raise InputError("no passphrase: set RIDGELIGHT_PASSPHRASE, or give --passphrase-file")
