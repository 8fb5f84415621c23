"""Generate ``reference.md`` from the signatures and numpydoc docstrings of the public API."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path

import ridgelight

REFERENCE_PATH = Path(__file__).with_name("reference.md")
INTRODUCTION = """# API reference

Every public name of `ridgelight`, generated from the docstrings by `make docs`.
[Python](python.md) has examples."""
LIST_SECTIONS = {"Parameters", "Attributes", "Returns", "Yields", "Raises"}
MAX_SIGNATURE_WIDTH = 100


def format_docstring(docstring: str | None) -> str:
    """Convert a numpydoc docstring to Markdown."""
    text = inspect.cleandoc(docstring or "").replace("``", "`")
    description, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", text, flags=re.MULTILINE)
    blocks = [description.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title in LIST_SECTIONS:
            entries = re.split(r"\n(?=\S)", body.strip())
            body = "\n".join(format_entry(entry) for entry in entries)
        blocks += [f"*{title}*", body.strip()]
    return "\n\n".join(blocks)


def format_entry(entry: str) -> str:
    """Convert one ``name : type`` entry and its description to a list item."""
    header, _, description = entry.partition("\n")
    name, _, type_name = header.partition(" : ")
    label = f"- `{name}`" + (f" ({type_name})" if type_name else "")
    return f"{label}: {' '.join(description.split())}" if description.strip() else label


@cache
def parse_definition(definition: object) -> ast.stmt:
    """Return the syntax tree of a class or function; unlike its repr, it is reproducible."""
    return ast.parse(textwrap.dedent(inspect.getsource(definition))).body[0]


def format_signature(name: str, function: object) -> str:
    """Return the signature of `function` as it is written in the source, without ``self``."""
    node = parse_definition(inspect.unwrap(function))
    arguments = re.sub(r"^(self|cls)\b(, /)?(, )?", "", ast.unparse(node.args))
    result = f" -> {ast.unparse(node.returns)}" if node.returns and node.name != "__init__" else ""
    return "\n".join(
        textwrap.wrap(
            f"{name}({arguments}){result}",
            MAX_SIGNATURE_WIDTH,
            subsequent_indent="    ",
            break_long_words=False,
            break_on_hyphens=False,
        )
    )


def format_code(code: str) -> str:
    """Return `code` as a fenced block."""
    return f"```text\n{code}\n```"


def iter_class_blocks(name: str, cls: type) -> Iterator[str]:
    """Yield the constructor or fields of `cls`, its docstring, and its public members."""
    node = parse_definition(cls)
    method_names = [child.name for child in node.body if isinstance(child, ast.FunctionDef)]
    for base in cls.__bases__:
        if inspect.isabstract(base) and base.__module__.startswith("ridgelight"):
            method_names += [key for key, value in vars(base).items() if inspect.isfunction(value)]
    fields = [
        ast.unparse(child)
        for child in node.body
        if isinstance(child, ast.AnnAssign) and not child.target.id.startswith("_")
    ]
    if "__init__" in method_names:
        yield format_code(format_signature(name, cls.__init__))
    else:
        bases = f"({', '.join(map(ast.unparse, node.bases))})" if node.bases else ""
        yield format_code("\n    ".join([f"class {name}{bases}", *fields]))
    yield format_docstring(cls.__doc__)
    for method_name in dict.fromkeys(method_names):
        if method_name.startswith("_"):
            continue
        member = getattr(cls, method_name)
        yield f"#### {name}.{method_name}"
        if not isinstance(member, property | cached_property):
            yield format_code(format_signature(method_name, member))
        yield format_docstring(member.__doc__)


def iter_blocks(name: str) -> Iterator[str]:
    """Yield the Markdown blocks that document the public name `name`."""
    value = getattr(ridgelight, name)
    yield f"### {name}"
    if inspect.isclass(value):
        yield from iter_class_blocks(name, value)
    elif callable(value):
        yield format_code(format_signature(name, value))
        yield format_docstring(value.__doc__)
    else:
        yield format_docstring(find_constant_docstring(name))


def find_constant_docstring(name: str, module_name: str = "ridgelight") -> str:
    """Follow the imports of the constant `name`, and return the string after its assignment."""
    module = import_module(module_name)
    path = Path(module.__file__).with_suffix(".pyi" if module is ridgelight else ".py")
    statements = ast.parse(path.read_text(encoding="utf-8")).body
    for index, statement in enumerate(statements):
        match statement:
            case ast.ImportFrom(names=aliases) if any(alias.name == name for alias in aliases):
                prefix = f"{module.__package__}." if statement.level else ""
                return find_constant_docstring(name, prefix + statement.module)
            case ast.Assign(targets=[ast.Name(id=target)]) | ast.AnnAssign(ast.Name(id=target)):
                if target == name:
                    return ast.literal_eval(statements[index + 1].value)
    raise LookupError(f"{module_name} does not define {name}")


def generate_reference() -> str:
    """Return the text of the API reference."""
    names = sorted(ridgelight.__all__, key=str.lower)
    index = ", ".join(f"[`{name}`](#{name.lower()})" for name in names)
    blocks = [INTRODUCTION, index, "## Names"]
    blocks += [block for name in names for block in iter_blocks(name) if block]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    REFERENCE_PATH.write_text(generate_reference(), encoding="utf-8")
