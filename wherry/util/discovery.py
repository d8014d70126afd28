"""Finds workflows, activities, kinds and descriptors, so that adding one edits no central list."""

import importlib
import pkgutil
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any


def modules(package: ModuleType) -> Iterator[ModuleType]:
    for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not found.name.endswith(".__main__"):
            yield importlib.import_module(found.name)


def members(package: ModuleType, wanted: Callable[[Any], bool]) -> list[Any]:
    """The distinct module-level values in `package`, or items of lists, that are `wanted`."""
    found = (value for module in modules(package) for value in vars(module).values())
    values = (item for value in found for item in (value if isinstance(value, list) else [value]))
    return list({id(value): value for value in values if wanted(value)}.values())


def declared_by_subpackages(package: ModuleType, types: tuple[type, ...]) -> list[Any]:
    """The values of those types in each subpackage's `__init__.py`. Imports no other module."""
    children = pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    inits = [importlib.import_module(child.name) for child in children if child.ispkg]
    return [value for init in inits for value in vars(init).values() if isinstance(value, types)]
