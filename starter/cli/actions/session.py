"""A command's connections, each made only if it is needed."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, TypeVar

from wherry.kube.client import Kube, connect
from wherry.kube.kubeconfig import default_namespace

if TYPE_CHECKING:
    from wherry.client import Wherry

T = TypeVar("T")


class Session:
    def __init__(self, namespace: str | None, context: str | None) -> None:
        self.namespace = namespace or default_namespace(context)
        self._context = context
        self._stack = AsyncExitStack()
        self._kube: Kube | None = None

    def run(self, command: Callable[["Session"], Awaitable[T]]) -> T:
        async def main() -> T:
            async with self._stack:
                return await command(self)

        return asyncio.run(main())

    async def kube(self) -> Kube:
        self._kube = self._kube or await self._stack.enter_async_context(connect(self._context))
        return self._kube

    async def wherry(self) -> "Wherry":
        from wherry.client import Wherry

        return await Wherry.connect()

    def command(self, *words: str) -> str:
        """A command line that reaches the same place."""
        context = ["--context", self._context] if self._context else []
        return shlex.join(["wherry", *words, "-n", self.namespace, *context])
