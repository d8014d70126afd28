"""Random sequences of actions, played side by side, and shrunk when they break a rule.

A disaster strikes the whole lab, so the sequences of one seed have the same disasters in the same
order, and wait for each other before each.
"""

import itertools
import random
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from tests.interference.disasters import Disasters
from tests.interference.games import Action
from tests.interference.games.imports import DirectImportGame, ImportGame, PlanGame
from tests.interference.games.machines import MachineGame
from tests.interference.games.migrations import LiveMigrationGame
from tests.interference.games.warm import WarmImportGame
from tests.support.operator import Runs
from wherry_lab.lab import Lab

# Of each ten sequences, with the number of actions that each has besides the disasters.
_GAMES = [
    *[(ImportGame, 7), (DirectImportGame, 8), (WarmImportGame, 8)] * 2,
    *[(PlanGame, 6)] * 2,
    (MachineGame, 4),
    (LiveMigrationGame, 4),
]
_DISASTERS = [
    [Action("kill", "worker")],
    [Action("kill", "starter"), Action("kill", "worker-2")],
    [Action("freeze", "worker"), Action("thaw")],
    [Action("back_up_temporal"), Action("restore_temporal")],
    [Action("back_up_temporal"), Action("freeze", "worker-2"), Action("restore_temporal")],
]
_HASTY = 0.25


@dataclass(frozen=True)
class Sequence:
    game: type
    actions: tuple
    """The first begins the game."""
    error: str = ""
    timeline: tuple = ()

    def __str__(self):
        lines = [self.error, f"sequence({self.game.__name__}, {str(self.actions)[1:]}"]
        return "\n".join([*lines, *(f"    {' '.join(map(str, entry))}" for entry in self.timeline)])

    @property
    def disasters(self):
        return tuple(filter(_is_disaster, self.actions))

    def rounds(self):
        """Its own actions before each disaster, and after the last."""
        rounds = [[]]
        for action in self.actions:
            rounds.append([]) if _is_disaster(action) else rounds[-1].append(action)
        return rounds


def sequence(game, *actions):
    return Sequence(game, actions)


def _is_disaster(action):
    return hasattr(Disasters, action.name)


def generate(seed, count):
    chance, disasters = random.Random(seed), _DISASTERS[seed % len(_DISASTERS)]
    for game, length in itertools.islice(itertools.cycle(_GAMES), count):
        known = game.actions()
        names = chance.choices(list(known), [one.weight for one in known.values()], k=length)
        # Or few sequences would get far before something stops them.
        names[0] = "advance" if "advance" in known else names[0]
        actions = [
            Action(name, chance.choice(known[name].arguments), chance.random() < _HASTY)
            for name in names
        ]
        places = sorted(chance.randrange(len(actions) + 1) for _ in disasters)
        for place, disaster in reversed(list(zip(places, disasters, strict=True))):
            actions.insert(place, disaster)
        first = Action("begin", chance.choice(game.variants), chance.random() < _HASTY)
        yield sequence(game, first, *actions)


@contextmanager
def lab_of_two_workers(command=None):
    """A lab of its own, since Temporal is restored in it."""
    with Lab.temporary(settings={"WHERRY_WORKER_LOST_SECONDS": "15"}) as lab:
        lab.define_service("worker-2")
        for name in ("worker", "worker-2") if command else ():
            lab.process(name).define(command, lab.process(name).recipe[1])
            lab.process(name).kill()
        lab.start(*["worker"] * bool(command), "worker-2")
        yield lab


def play(lab, sequences):
    """Returns those that broke a rule."""
    groups = {}
    for one in sequences:
        groups.setdefault(one.disasters, []).append(one)
    return [one for group in groups.values() for one in _play_together(lab, group)]


def _play_together(lab, sequences):
    disasters, errors = Disasters(lab), {}
    (directory := lab.directory / "disks").mkdir(exist_ok=True)

    def each(work):
        def guarded(index):
            try:
                if index not in errors:
                    work(games[index], sequences[index])
            except AssertionError as error:
                errors[index] = str(error).partition("\n")[0]

        list(pool.map(guarded, range(len(games))))

    with closing(Runs(lab)) as runs, ThreadPoolExecutor(len(sequences)) as pool:
        games = list(pool.map(lambda one: one.game(lab, runs, directory, _tag()), sequences))
        if Action("restore_temporal") in sequences[0].disasters:
            disasters.back_up_temporal()
        for turn, disaster in enumerate([*sequences[0].disasters, Action("thaw")]):
            each(lambda game, one, turn=turn: [game.take(action) for action in one.rounds()[turn]])
            getattr(disasters, disaster.name)(*filter(None, [disaster.argument]))
        each(lambda game, _: game.finish())
        return [
            replace(sequences[index], error=error, timeline=tuple(games[index].timeline()))
            for index, error in errors.items()
        ]


def _tag():
    return f"i{secrets.token_hex(4)}"


def shrink(lab, failed):
    """Leaves actions out for as long as a rule is still broken."""

    def without(dropped):
        kept = (one for index, one in enumerate(failed.actions) if index not in dropped)
        return sequence(failed.game, *kept)

    calm = without({index for index, one in enumerate(failed.actions) if _is_disaster(one)})
    if failed.disasters:
        failed = next(iter(play(lab, [calm])), failed)
    while shorter := play(lab, [without({index}) for index in range(1, len(failed.actions))]):
        failed = shorter[0]
    return failed
