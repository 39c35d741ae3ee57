"""Writes docs/api.md from `zoo.__all__` and the docstrings of what it names."""

import ast
import dataclasses
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

import zoo

INTRODUCTION = """# API reference

<!-- Written by `make docs` from the docstrings. Edit those, not this page. -->

The public interface of zoo consists of:

- the names on this page, all of which you import from `zoo`;
- [`zoo.sklearn.TextClassifier`](python.md#scikit-learn);
- `read_documents` and `write_conll` in [`zoo.data.coreference`](coreference.md#files);
- the commands with their options and output columns, the [recipe keys](recipe-reference.md), the environment variables
  in this manual, the [artifact format](artifacts.md) and the [names in an ONNX export](onnx.md#the-folder).

A change to any of these is listed in the [changelog](../CHANGELOG.md), with the steps to upgrade. Everything else in
the package is internal, and can change in any release. Get a model from `zoo.load`; its class is exported for type
annotations and `isinstance`. Word vectors load as gensim's `KeyedVectors`.

`ref` is a [reference to a model](using.md#names). A method that takes `texts` or `prompts` returns one result for a
string, and the results in order for any other iterable."""


def _source(member: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(member))).body[0]


def _annotation(node: ast.expr, function: Callable[..., Any]) -> str:
    """As the source has it, which does not depend on the version of Python. An alias gives way to what it means."""
    text = ast.unparse(node).strip("'")
    for statement in ast.parse(inspect.getsource(inspect.getmodule(function))).body:
        if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Subscript):
            text = re.sub(rf"\b{re.escape(ast.unparse(statement.targets[0]))}\b", ast.unparse(statement.value), text)
    return text


def _signature(function: Callable[..., Any]) -> str:
    definition = _source(function)
    annotations = {node.arg: node.annotation for node in ast.walk(definition.args) if isinstance(node, ast.arg)}
    parts = []
    for name, parameter in inspect.signature(function).parameters.items():
        if name == "self":
            continue
        if parameter.kind is parameter.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts.append("*")
        part = f"{name}: {_annotation(annotations[name], function)}"
        if parameter.kind is parameter.VAR_KEYWORD:
            part = f"**{part}"
        elif parameter.kind is parameter.VAR_POSITIONAL:
            part = f"*{part}"
        parts.append(part if parameter.default is parameter.empty else f"{part} = {parameter.default!r}")
    returns = _annotation(definition.returns, function)
    if len(line := f"{definition.name}({', '.join(parts)}) -> {returns}") <= 110:
        return line
    return "\n".join([f"{definition.name}(", *(f"    {part}," for part in parts), f") -> {returns}"])


def _is_for_users(method: Callable[..., Any]) -> bool:
    """A model's other methods serve its family's training and evaluation."""
    inputs = {"texts", "prompts", "prompt", "candidates"}
    return method.__name__ == "using" or bool(inputs & inspect.signature(method).parameters.keys())


def _entry(heading: str, function: Callable[..., Any], description: str | None) -> list[str]:
    return [heading, f"```text\n{_signature(function)}\n```", description or ""]


def _owners(kind: type) -> list[type]:
    return [owner for owner in kind.__mro__ if owner.__module__.startswith("zoo.")]


def _attributes(kind: type) -> Iterator[str]:
    """Every field of a result type, and the documented attributes of any other class."""
    is_record = dataclasses.is_dataclass(kind) or issubclass(kind, tuple)
    for owner in _owners(kind):
        for field, following in pairwise([*_source(owner).body, None]):
            if not isinstance(field, ast.AnnAssign) or field.target.id.startswith("_"):
                continue
            line = f"- `{field.target.id}: {ast.unparse(field.annotation)}`"
            if isinstance(following, ast.Expr):
                yield f"{line}. {' '.join(following.value.value.split())}"
            elif is_record:
                yield line
    for name, member in _members(kind).items():
        if isinstance(member, property | cached_property) and member.__doc__:
            yield f"- `{name}`. {' '.join(member.__doc__.split())}"


def _members(kind: type) -> dict[str, Any]:
    members = {name: member for owner in reversed(_owners(kind)) for name, member in vars(owner).items()}
    return {name: member for name, member in members.items() if not name.startswith("_")}


def _class(name: str, kind: type) -> list[str]:
    parts = [f"### `{name}`", inspect.cleandoc(_docstring(kind)), "\n".join(_attributes(kind))]
    for method, member in _members(kind).items():
        if inspect.isfunction(member) and _is_for_users(member):
            parts += _entry(f"#### `{name}.{method}`", member, inspect.getdoc(member))
    return parts


def _docstring(kind: type) -> str:
    # A record without a docstring gets its signature as `__doc__`.
    return ast.get_docstring(_source(kind)) or ""


def render() -> str:
    public = {name: getattr(zoo, name) for name in zoo.__all__}
    parts = [INTRODUCTION, "## Functions"]
    for name, member in public.items():
        if not inspect.isclass(member):
            parts += _entry(f"### `zoo.{name}`", member, inspect.getdoc(member))
    parts.append("## Classes")
    for name, member in public.items():
        if inspect.isclass(member):
            parts += _class(name, member)
    return "\n\n".join(filter(None, parts)) + "\n"
