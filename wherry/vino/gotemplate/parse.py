"""Turns a template's text into a tree."""

import json
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from wherry.vino.gotemplate.functions import FUNCTIONS

_STRING = r'"(?:[^"\\\n]|\\.)*+"|`[^`]*+`'
_ACTION = re.compile(
    rf"\{{\{{(-\s)?(?:/\*.*?\*/|((?:{_STRING}|[^\"`])*?))(\s-)?\}}\}}", flags=re.DOTALL
)
_TOKEN = re.compile(rf"{_STRING}|:=|\)(?:\.\w+)*|[$.\w-]+|\S")
_PATH = re.compile(r"(\$\w*)?((?:\.\w+)*)|\.")
_BLOCKS = ("if", "with", "range")
_DEEPEST = 30


class TemplateError(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


@dataclass(frozen=True)
class Path:
    """Fields of a variable, of a pipeline in parentheses, or of the dot."""

    start: "str | Pipeline"
    fields: tuple[str, ...]


@dataclass(frozen=True)
class Call:
    function: str
    arguments: "tuple[Operand, ...]"


Operand = Path | Call | str | int


@dataclass(frozen=True)
class Pipeline:
    line: int
    commands: tuple[Operand, ...]
    variables: tuple[str, ...] = ()
    declares: bool = True


@dataclass(frozen=True)
class Block:
    keyword: str
    pipeline: Pipeline
    body: "Template"
    otherwise: "Template"


Template = list[str | Pipeline | Block]


@dataclass(frozen=True)
class _Action:
    line: int
    tokens: deque[str]

    def accept(self, *wanted: str) -> str | None:
        return self.tokens.popleft() if self.tokens and self.tokens[0] in wanted else None

    def error(self, problem: str) -> TemplateError:
        return TemplateError(self.line, problem)


def parse(text: str) -> Template:
    template, closing = _sequence(_pieces(text), 0)
    if closing:
        raise closing.error(f"unexpected {closing.tokens[0]}")
    return template


def _pieces(text: str) -> Iterator[str | _Action]:
    place, line, trim = 0, 1, False
    while True:
        start = text.find("{{", place)
        plain = text[place:] if start < 0 else text[place:start]
        line += plain.count("\n")
        plain = plain.lstrip() if trim else plain
        if start < 0:
            yield plain
            return
        if (found := _ACTION.match(text, start)) is None:
            raise TemplateError(line, "unclosed action")
        yield plain.rstrip() if found[1] else plain
        if found[2] is not None:
            yield _Action(line, deque(_TOKEN.findall(found[2])))
        place, line, trim = found.end(), line + found[0].count("\n"), bool(found[3])


def _sequence(pieces: Iterator[str | _Action], depth: int) -> tuple[Template, _Action | None]:
    """Up to the next `else` or `end`, which is returned too."""
    nodes: Template = []
    for piece in pieces:
        if isinstance(piece, str):
            nodes.append(piece)
        elif piece.tokens and piece.tokens[0] in ("else", "end"):
            return nodes, piece
        elif keyword := piece.accept(*_BLOCKS):
            nodes.append(_block(keyword, piece, pieces, depth + 1))
        else:
            nodes.append(_whole_pipeline(piece, depth))
    return nodes, None


def _block(keyword: str, opening: _Action, pieces: Iterator[str | _Action], depth: int) -> Block:
    pipeline = _whole_pipeline(opening, depth)
    body, closing = _sequence(pieces, depth)
    otherwise: Template = []
    if closing and closing.accept("else"):
        if chained := closing.accept("if", "with"):
            return Block(keyword, pipeline, body, [_block(chained, closing, pieces, depth + 1)])
        if closing.tokens:
            raise closing.error("else takes no value")
        otherwise, closing = _sequence(pieces, depth)
    if closing is None or list(closing.tokens) != ["end"]:
        raise opening.error(f"{keyword} has no end")
    return Block(keyword, pipeline, body, otherwise)


def _whole_pipeline(action: _Action, depth: int) -> Pipeline:
    variables, declares = [], True
    if sign := next((token for token in action.tokens if token in (":=", "=")), None):
        while (token := action.tokens.popleft()) != sign:
            variables += [] if token == "," else [token]
        if not variables or not all(re.fullmatch(r"\$\w+", name) for name in variables):
            raise action.error(f"only variables may come before {sign}")
        declares = sign == ":="
    commands = _commands(action, depth)
    if action.tokens:
        raise action.error("unexpected )")
    return Pipeline(action.line, commands, tuple(variables), declares)


def _commands(action: _Action, depth: int) -> tuple[Operand, ...]:
    if depth > _DEEPEST:
        raise action.error("nested too deeply")
    commands: list[Operand] = []
    while not commands or action.accept("|"):
        operands = []
        while action.tokens and action.tokens[0][0] not in "|)":
            operands.append(_operand(action, depth))
        match operands:
            case [Call(function, _), *arguments]:
                commands.append(Call(function, tuple(arguments)))
            case [value] if not commands:
                commands.append(value)
            case _:
                raise action.error("expected a function, or a single value")
    return tuple(commands)


def _operand(action: _Action, depth: int) -> Operand:
    token = action.tokens.popleft()
    if token == "(":
        inner = Pipeline(action.line, _commands(action, depth + 1))
        if not action.tokens:
            raise action.error("unclosed (")
        return Path(inner, tuple(action.tokens.popleft().split(".")[1:]))
    if token in FUNCTIONS:
        return Call(token, ())
    if path := _PATH.fullmatch(token):
        return Path(path[1] or ".", tuple((path[2] or "").split(".")[1:]))
    if token[0] == "`":
        return token[1:-1]
    if token.isidentifier() and token not in ("true", "false"):
        raise action.error(f"{token} is not supported; the functions are {', '.join(FUNCTIONS)}")
    try:
        literal = json.loads(token)
    except ValueError:
        literal = None
    if not isinstance(literal, str | int):
        raise action.error("expected text, a whole number, a field or a variable")
    return literal
