"""Which kinds and features WHERRY_KINDS switches on."""

import starter.watcher.triggers
from starter.watcher.trigger import Trigger
from wherry.errors import Permanent
from wherry.features import FEATURES, Feature
from wherry.settings import Settings
from wherry.util.discovery import members


def enabled_triggers(settings: Settings) -> list[Trigger]:
    """WHERRY_KINDS lists features, resources, `default`, or `all`, which adds the opt-in ones."""
    triggers: list[Trigger] = members(
        starter.watcher.triggers, lambda value: isinstance(value, Trigger)
    )
    wanted = settings.kinds or {"default"}
    if unknown := wanted.difference(*map(_words_for, triggers)):
        names = ", ".join(feature.name for feature in FEATURES if feature.kinds)
        message = f"WHERRY_KINDS: {min(unknown)} is not default, all, {names} or a watched kind"
        raise Permanent("UnknownKind", message)
    return [trigger for trigger in triggers if wanted & _words_for(trigger)]


def enabled_features(settings: Settings) -> list[Feature]:
    words = set().union(*map(_words_for, enabled_triggers(settings)))
    return [feature for feature in FEATURES if feature.name in words]


def _words_for(trigger: Trigger) -> set[str]:
    resource = trigger.kind.resource
    features = (x.name for x in FEATURES if resource in x.kinds and x.opt_in == trigger.opt_in)
    return {resource, *features, "all"} | (set() if trigger.opt_in else {"default"})
