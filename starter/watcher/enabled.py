"""Which kinds and features WHERRY_KINDS switches on."""

import starter.watcher.triggers
from starter.watcher.trigger import Route
from wherry.errors import Permanent
from wherry.features import LIFECYCLES, Lifecycle
from wherry.settings import Settings
from wherry.util.discovery import members


def enabled_routes(settings: Settings) -> list[Route]:
    """WHERRY_KINDS lists lifecycles, resources, `default`, or `all`, which adds the opt-in ones."""
    routes: list[Route] = members(starter.watcher.triggers, lambda value: isinstance(value, Route))
    wanted = settings.kinds or {"default"}
    if unknown := wanted.difference(*map(_words_for, routes)):
        names = ", ".join(one.name for one in LIFECYCLES)
        message = f"WHERRY_KINDS: {min(unknown)} is not default, all, {names} or a watched kind"
        raise Permanent("UnknownKind", message)
    return [route for route in routes if wanted & _words_for(route)]


def enabled_lifecycles(settings: Settings) -> list[Lifecycle]:
    words = set().union(*map(_words_for, enabled_routes(settings)))
    return [one for one in LIFECYCLES if one.name in words]


def _words_for(route: Route) -> set[str]:
    resource = route.kind.resource
    lifecycles = (x.name for x in LIFECYCLES if resource in x.kinds and x.opt_in == route.opt_in)
    return {resource, *lifecycles, "all"} | (set() if route.opt_in else {"default"})
