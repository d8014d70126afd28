"""A plan's page in the Temporal UI, as lines of Markdown. Pure."""

from wherry.contracts.plans import PlanProgress
from wherry.contracts.ui import WAVE_ATTRIBUTE, as_markdown, list_path, run_path, wave_value
from wherry.resources.kind import ObjectRef
from wherry.resources.plans import Tally
from wherry.util.units import human_size

# The UI passes the whole text in a URL.
_WAVES_SHOWN = 10


def in_words(total: Tally) -> str:
    others = {"down": total.down, "failed": total.failed, "rolled back": total.rolled_back}
    others["yet to be checked"] = total.unchecked
    rest = (f"{count} {what}" for what, count in others.items() if count)
    return ", ".join([f"{total.succeeded} of {total.vms} VMs moved", *rest])


def details_of(plan: ObjectRef, progress: PlanProgress, temporal_namespace: str) -> list[str]:
    def link(text: str, comparison: str, wave: str = "") -> str:
        value = wave_value(plan.name, wave)
        query = f'WherryNamespace="{plan.namespace}" AND {WAVE_ATTRIBUTE}{comparison}"{value}"'
        return f"[{text}]({list_path(temporal_namespace, query)})"

    lines = [
        f"{in_words(progress.total)}. {link('All its imports', ' STARTS_WITH ')}",
        "",
    ]
    names = [wave.name for wave in progress.waves]
    current = names.index(progress.wave) if progress.wave in names else 0
    first = max(0, min(current - _WAVES_SHOWN // 2, len(names) - _WAVES_SHOWN))
    for wave in progress.waves[first : first + _WAVES_SHOWN]:
        name = link(wave.name, "=", wave.name)
        shown = f"**{name}**" if wave.name == progress.wave else name
        lines.append(f"- Wave {shown}, {human_size(wave.bytes)}: {in_words(wave)}")
    if len(names) > _WAVES_SHOWN:
        lines += ["", f"These are {_WAVES_SHOWN} of {len(names)} waves. The status has them all."]
    imports = [
        f"- [{as_markdown(one.vm)}]({run_path(temporal_namespace, one.workflow_id)}): {one.state}"
        for one in progress.imports
    ]
    return [*lines, "", "Under way or failed:", "", *imports] if imports else lines
