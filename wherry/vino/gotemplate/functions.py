"""The functions that a template may call. None reaches outside its arguments."""

import json
from collections.abc import Callable
from functools import reduce
from typing import Any

_LONGEST_SEPARATOR = 80


def text_of(value: Any) -> str:
    """As Go prints it, except for a comma between a list's items, which makes the list YAML."""
    match value:
        case bool():
            return str(value).lower()
        case str() | int():
            return str(value)
        case list():
            return f"[{', '.join(map(text_of, value))}]"
    raise TypeError("only text, numbers, booleans and lists of them can be printed")


def _index(value: Any, *keys: Any) -> Any:
    return reduce(lambda at, key: at.get(key) if isinstance(at, dict) else at[key], keys, value)


def _scalar(value: Any) -> Any:
    if isinstance(value, dict | list):
        raise TypeError("Go compares no lists or maps")
    return value


def _join(separator: str, items: list[Any]) -> str:
    # A result is charged to the template's budget only once it has been built.
    if len(separator) > _LONGEST_SEPARATOR:
        raise ValueError("the separator is too long")
    return separator.join(map(text_of, items))


def _set(mapping: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    mapping[key] = value
    return mapping


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "and": lambda *values: next((one for one in values if not one), values[-1]),
    "or": lambda *values: next((one for one in values if one), values[-1]),
    "not": lambda value: not value,
    "eq": lambda value, first, *more: _scalar(value) in (first, *more),
    "ne": lambda one, other: _scalar(one) != other,
    "lt": lambda one, other: _scalar(one) < other,
    "gt": lambda one, other: _scalar(one) > other,
    "len": len,
    "index": _index,
    "dict": lambda *items: dict(zip(items[::2], items[1::2], strict=True)),
    "set": _set,
    "hasKey": lambda mapping, key: key in mapping,
    "list": lambda *items: list(items),
    "default": lambda fallback, value: value or fallback,
    "join": _join,
    "quote": lambda value: json.dumps(text_of(value), ensure_ascii=False),
    "lower": str.lower,
    "upper": str.upper,
}
