"""The ``token`` commands."""

from typing import Annotated, Literal

from typer import Argument, Option, Typer

from ridgelight.cli import options
from ridgelight.cli.output import print_message, print_result

ClientName = Annotated[str, Argument(metavar="CLIENT", help="The actor's name in the audit log.")]


def register_commands(app: Typer) -> None:
    """Add this module's command group to `app`."""
    group = Typer(no_args_is_help=True, help="Issue, list and revoke the tokens of API clients.")
    group.command("issue")(issue_client_token)
    group.command("list")(list_client_tokens)
    group.command("revoke")(revoke_client_token)
    app.add_typer(group, name="token", rich_help_panel="Run")


def issue_client_token(
    name: ClientName,
    role: Annotated[
        Literal["operator", "kiosk", "door", "monitor"], Option(help="What the client may call.")
    ],
    location: options.Gallery,
    station: Annotated[
        str | None, Option(metavar="NAME", help="The only station that accepts the token.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Print a new token, which the gallery's stations accept at once."""
    from ridgelight.gallery.client_tokens import issue_token
    from ridgelight.gallery.repository import Gallery

    with Gallery.open(location) as gallery:
        token = issue_token(gallery, name, role, station=station)
    print_result(as_json, {"name": name, "role": role, "station": station, "token": token}, token)
    print_message("store this token: it cannot be shown again")


def list_client_tokens(location: options.Gallery, as_json: options.Json = False) -> None:
    """List the clients, without their tokens."""
    from ridgelight.gallery.client_tokens import list_clients
    from ridgelight.gallery.repository import Gallery

    with Gallery.open(location) as gallery:
        clients = list_clients(gallery)
    for client in clients:
        fields = (
            client.role,
            client.station and f"at {client.station}",
            f"issued {client.issued:%Y-%m-%d}" if client.issued else "in each tokens file",
            f"revoked {client.revoked:%Y-%m-%d}" if client.revoked else None,
        )
        record = client.model_dump(mode="json", exclude={"digest"})
        print_result(as_json, record, f"{client.name}: {', '.join(filter(None, fields))}")


def revoke_client_token(
    name: ClientName, location: options.Gallery, as_json: options.Json = False
) -> None:
    """Revoke one client's token at every station."""
    from ridgelight.gallery.client_tokens import revoke_token
    from ridgelight.gallery.repository import Gallery

    with Gallery.open(location) as gallery:
        revoke_token(gallery, name)
    print_result(as_json, {"revoked": name}, f"revoked the token of {name}")
