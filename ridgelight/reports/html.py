"""Rendering of a report as one HTML file with embedded images."""

import base64
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from numpy.typing import NDArray

from ridgelight import __version__
from ridgelight_core.atomic_write import write_bytes_atomically
from ridgelight_core.image_io import encode_image

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def write_page(path: Path, template_name: str, **context: Any) -> None:
    """Write the result of `render_template` to `path`."""
    page = render_template(template_name, **context)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_bytes_atomically(path, page.encode(errors="replace"))


def render_template(template_name: str, **context: Any) -> str:
    """Render a Jinja template with `context`, whose text is escaped."""
    loader = PackageLoader("ridgelight.reports")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters.update(png=_encode_png_uri, svg=_encode_svg_uri)
    return environment.get_template(template_name).render(version=__version__, **context)


def _encode_png_uri(image: NDArray[Any]) -> str:
    return _encode_data_uri("image/png", encode_image(image))


def _encode_svg_uri(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
    return _encode_data_uri("image/svg+xml", content.getvalue())


def _encode_data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
