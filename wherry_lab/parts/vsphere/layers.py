"""A disk as a chain of layers: a base, and a delta above it for each snapshot."""

import itertools
from collections.abc import Iterator

from wherry_lab.parts.vsphere.content import IMAGE, Content, Image
from wherry_lab.parts.vsphere.extents import Extent, Extents


class Layer:
    """One link of a chain, which is one descriptor file on the datastore."""

    def __init__(self, image: Image, parent: "Layer | None" = None) -> None:
        self.image, self.parent = image, parent
        self.capacity: int = parent.capacity if parent else image.capacity
        taken = {layer.number for layer in parent.chain()} if parent else set()
        self.number: int = next(number for number in itertools.count() if number not in taken)
        self.written = Extents()
        self.handles = 0
        """How often NFC has it open."""

    @property
    def suffix(self) -> str:
        return f"-{self.number:06}" if self.number else ""

    def chain(self) -> Iterator["Layer"]:
        """Itself, and then each layer beneath it."""
        layer: Layer | None = self
        while layer:
            yield layer
            layer = layer.parent

    def content(self, start: int = 0, end: int | None = None) -> Content:
        """As it is now, whatever is written later."""
        sources = self._sources(start, self.capacity if end is None else end)
        return Content(self.image, self.capacity, Extents(sources))

    def absorb(self, child: "Layer") -> None:
        self.capacity = child.capacity
        for extent in child.written:
            self.written.put(*extent)

    def _sources(self, start: int, end: int) -> Iterator[Extent]:
        for extent in self.written.within(start, end):
            yield from self._inherited(start, extent[0])
            yield extent
            start = extent[1]
        yield from self._inherited(start, end)

    def _inherited(self, start: int, end: int) -> Iterator[Extent]:
        if start < end:
            yield from self.parent._sources(start, end) if self.parent else [(start, end, IMAGE)]
