"""Runs a parsed template."""

from collections import ChainMap
from typing import Any

from wherry.vino.gotemplate.functions import FUNCTIONS, text_of
from wherry.vino.gotemplate.parse import (
    Block,
    Call,
    Operand,
    Path,
    Pipeline,
    Template,
    TemplateError,
)

# Counts steps and characters together, so that no template keeps a worker busy or fills its memory.
_BUDGET = 200_000

_Scope = ChainMap[str, Any]


class Struct(dict[str, Any]):
    """Unlike in a map, a name that it lacks is an error."""


class MissingValue(TemplateError):
    """Go would print `<no value>`, which is never what network data should hold."""


def render(template: Template, values: Struct) -> str:
    run = _Run()
    run.sequence(template, ChainMap({".": values, "$": values}))
    return "".join(run.output)


def _size(value: Any) -> int:
    """Of a function's result. Lists are flat in real templates, and nested ones can double."""
    if isinstance(value, list):
        return 1 + sum(map(_size, value))
    return 1 + len(value) if isinstance(value, str) else 1


class _Run:
    def __init__(self) -> None:
        self.output: list[str] = []
        self._left, self._line = _BUDGET, 1

    def _spend(self, amount: int) -> None:
        self._left -= amount
        if self._left < 0:
            raise TemplateError(self._line, "the template does too much work")

    def _write(self, text: str) -> None:
        self._spend(1 + len(text))
        self.output.append(text)

    def sequence(self, template: Template, scope: _Scope) -> None:
        for node in template:
            if isinstance(node, str):
                self._write(node)
            elif isinstance(node, Block):
                self._block(node, scope.new_child())
            elif node.variables:
                self._assign(node, [self._pipeline(node, scope)], scope)
            elif (value := self._pipeline(node, scope)) is None:
                raise MissingValue(node.line, "there is no such value")
            else:
                self._write(self._call("printing", text_of, [value]))

    def _block(self, block: Block, scope: _Scope) -> None:
        pipeline = block.pipeline
        value = self._pipeline(pipeline, scope)
        if block.keyword != "range":
            self._assign(pipeline, [value], scope)
            if value and block.keyword == "with":
                scope["."] = value
            self.sequence(block.body if value else block.otherwise, scope)
        elif not value:
            self.sequence(block.otherwise, scope)
        elif type(value) in (dict, list):
            for key in sorted(value, key=str) if isinstance(value, dict) else range(len(value)):
                inner = scope.new_child({".": value[key]})
                self._assign(pipeline, [key, value[key]], inner)
                self.sequence(block.body, inner)
        else:
            raise TemplateError(pipeline.line, "range needs a list or a map")

    def _assign(self, pipeline: Pipeline, values: list[Any], scope: _Scope) -> None:
        """A single variable of a `range` gets the item, which is the last of `values`."""
        if len(pipeline.variables) > len(values):
            raise TemplateError(pipeline.line, "too many variables")
        for name, value in zip(reversed(pipeline.variables), reversed(values), strict=False):
            (scope if pipeline.declares else self._declaring(name, scope))[name] = value

    def _declaring(self, name: str, scope: _Scope) -> Any:
        if name not in scope:
            raise TemplateError(self._line, f"undefined variable {name}")
        return next(level for level in scope.maps if name in level)

    def _pipeline(self, pipeline: Pipeline, scope: _Scope) -> Any:
        self._line = pipeline.line
        piped: list[Any] = []
        for command in pipeline.commands:
            piped = [self._operand(command, scope, piped)]
        return piped[0]

    def _operand(self, operand: Operand, scope: _Scope, piped: list[Any]) -> Any:
        self._spend(1)
        if isinstance(operand, Call):
            arguments = [self._operand(one, scope, []) for one in operand.arguments]
            return self._call(operand.function, FUNCTIONS[operand.function], arguments + piped)
        if not isinstance(operand, Path):
            return operand
        if isinstance(operand.start, Pipeline):
            value = self._pipeline(operand.start, scope)
        else:
            value = self._declaring(operand.start, scope)[operand.start]
        for name in operand.fields:
            if not isinstance(value, dict) or (isinstance(value, Struct) and name not in value):
                raise TemplateError(self._line, f"there is no field {name}")
            value = value.get(name)
        return value

    def _call(self, name: str, function: Any, arguments: list[Any]) -> Any:
        try:
            result = function(*arguments)
            self._spend(_size(result))
        except (TypeError, ValueError, LookupError, AttributeError, RecursionError):
            raise TemplateError(self._line, f"{name} cannot take these values") from None
        return result
