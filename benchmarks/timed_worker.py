"""A worker that notes each time that its event loop was held up, in the file given."""

import asyncio
import sys
import time
from pathlib import Path

from wherry.runtime.process import run_service
from wherry.settings import Settings

_TICK, _WORTH_NOTING = 0.01, 0.02


async def _note_stalls(path: str) -> None:
    with Path(path).open("a", buffering=1) as file:
        while True:
            clock, processor = time.monotonic(), time.process_time()
            await asyncio.sleep(_TICK)
            if (stall := time.monotonic() - clock - _TICK) > _WORTH_NOTING:
                # With the lab's servers on the same cores, the process often does not run at all.
                file.write(f"{stall} {min(stall, time.process_time() - processor)}\n")


async def _serve(settings: Settings) -> None:
    from worker.main import serve

    await asyncio.gather(serve(settings), _note_stalls(sys.argv[1]))


if __name__ == "__main__":
    run_service(_serve)
