"""A digest of the code that computes an asset: its function, and the library modules that it uses, at any depth.

Comments, docstrings and formatting don't count.
"""

import ast
import hashlib
import inspect
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

_ROOT = Path(__file__).parent.parent
# These say where and when things are computed, and not what comes out. Settings count by their values.
_PLUMBING = {"cli", "defs", "distributed", "errors", "home", "lineage", "progress", "registry", "settings", "storage"}
_LEADS_TO_LIBRARY = "distributed"
_POLICY = f"{_ROOT.name}.operation.warm_start"  # it names every kind of model, and computes none


def digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()


@cache
def code_version(compute: Callable[..., Any]) -> str:
    functions, modules = _used_by(compute)
    texts = sorted(_normalised(ast.parse(textwrap.dedent(inspect.getsource(function)))) for function in functions)
    files = sorted(library_files(modules))
    contents = [_parsed(path)[0].encode() if path.suffix == ".py" else path.read_bytes() for path in files]
    return digest(texts, contents)


def plugin_version(modules: Iterable[str]) -> list[str]:
    """The code of those of these imported modules that lie outside the package. What they import is not followed."""
    outside = sorted({module for module in modules if module.partition(".")[0] != _ROOT.name})
    files = [Path(file) for module in outside if (file := getattr(sys.modules[module], "__file__", None))]
    return [_normalised(ast.parse(path.read_bytes())) for path in files]


def library_files(modules: set[str]) -> set[Path]:
    """The source of these modules and of what they import from the package, with their templates."""
    files, seen, waiting = set(), set(), set(modules)
    while waiting:
        seen.add(module := waiting.pop())
        package, *parts = module.split(".")
        if package != _ROOT.name or not parts or module == _POLICY or parts[0] in _PLUMBING - {_LEADS_TO_LIBRARY}:
            continue
        place = _ROOT.joinpath(*parts)
        path = place / "__init__.py" if place.is_dir() else place.with_suffix(".py")
        if not path.is_file():  # a name in a module
            continue
        if parts[0] not in _PLUMBING:
            files |= {path, *path.parent.glob("templates/*.*")}
        waiting |= {module.rpartition(".")[0], *_parsed(path)[1]} - seen
    return files


def _used_by(compute: Callable[..., Any]) -> tuple[set[FunctionType], set[str]]:
    """The function with the helpers that it calls from its own file, and the modules of all else that they name."""
    first = inspect.unwrap(compute)
    functions, modules, waiting = set(), set(), {first}
    while waiting:
        functions.add(function := waiting.pop())
        names = set(_names(function.__code__))
        modules |= names  # an import inside the function names its module
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        for used in [*enclosed, *(function.__globals__[name] for name in names & function.__globals__.keys())]:
            if inspect.isfunction(used) and used.__module__ == first.__module__:
                waiting |= {used} - functions
            elif module := inspect.getmodule(used):
                modules.add(module.__name__)
    return functions, modules


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names(inner)


@cache
def _parsed(path: Path) -> tuple[str, set[str]]:
    """A file's code, and the dotted names that it imports."""
    tree, imported = ast.parse(path.read_bytes()), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            imported |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return _normalised(tree), imported


def _normalised(tree: ast.AST) -> str:
    return ast.unparse(_WithoutDocstrings().visit(tree))


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node
