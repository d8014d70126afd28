"""Pages of a list, with OData's $filter and $select."""

import re

from wherry_lab.base import Object, dig
from wherry_lab.parts.nutanix import schema
from wherry_lab.parts.nutanix.prism import Refusal, Violation

_TERM = r"([\w/]+) eq '((?:[^']|'')*)'"


def page(path: str, rows: list[Object], query: dict[str, str]) -> Object:
    number, limit = int(query.get("$page", 0)), int(query.get("$limit", 50))
    if limit > 100:
        raise Violation("$limit must be at most 100")
    if where := query.get("$filter"):
        rows = _filtered(path, rows, where)
    if select := query.get("$select"):
        _allow(set(select.split(",")), schema.SELECTS.get(path, set()))
        kept = {name.partition("/")[0] for name in select.split(",")}
        rows = [{name: row[name] for name in kept & row.keys()} for row in rows]
    shown = rows[number * limit :][:limit]
    return {"metadata": {"totalAvailableResults": len(rows)}} | ({"data": shown} if shown else {})


def _filtered(path: str, rows: list[Object], where: str) -> list[Object]:
    joins = (("and", all), ("or", any))
    join = next((j for word, j in joins if re.fullmatch(f"{_TERM}( {word} {_TERM})*", where)), None)
    if join is None:
        raise Refusal(400, "PLAT-10002", "INVALID_FILTER", "the filter cannot be parsed")
    terms = [(name, value.replace("''", "'")) for name, value in re.findall(_TERM, where)]
    _allow({name for name, _ in terms}, schema.FILTERS.get(path, set()))
    return [row for row in rows if join(dig(row, *n.split("/")) == value for n, value in terms)]


def _allow(asked: set[str], allowed: set[str]) -> None:
    if unknown := asked - allowed:
        raise Refusal(400, "PLAT-10002", "INVALID_QUERY", f"{min(unknown)} is not supported here")
