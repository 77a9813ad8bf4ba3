"""Where the boxes and arrows of a graph go: in rows, with the result at the bottom."""

from __future__ import annotations

import dataclasses
import itertools
import unicodedata
from collections.abc import Iterator

from .graph import Box

FONT_SIZE, CHARACTER, LINE = 12, 7.3, 15
PADDING, GAP, ROW_GAP, MARGIN = 8, 16, 28, 6

Point = tuple[float, float]


def text_width(text: str) -> float:
    return CHARACTER * sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


@dataclasses.dataclass(eq=False)
class Place:
    """A box or, without one, the lane in which an arrow passes through a row. `x` and `y` are its centre."""

    box: Box | None
    width: float = 0
    height: float = 0
    x: float = 0
    y: float = 0
    row: int = 0
    below: list[tuple[Place, float]] = dataclasses.field(default_factory=list)  # each with where the arrow meets it
    above: list[tuple[Place, float]] = dataclasses.field(default_factory=list)


class Layout:
    def __init__(self, boxes: list[Box], least_width: float = 0) -> None:
        self.places = {box: self.measure(box) for box in boxes}
        for box in reversed(boxes):  # each stands just above its first use
            for source in box.inputs:
                self.places[source].row = max(self.places[source].row, self.places[box].row + 1)
        self.rows: list[list[Place]] = [[] for _ in range(1 + max(place.row for place in self.places.values()))]
        for place in self.places.values():
            self.rows[place.row].append(place)
        self.connect(boxes)
        self.arrange()
        everything = [place for row in self.rows for place in row]
        left, right = min(p.x - p.width / 2 for p in everything), max(p.x + p.width / 2 for p in everything)
        self.width = max(right - left, least_width) + 2 * MARGIN
        for place in everything:
            place.x += (self.width - right - left) / 2
        self.heights = [max(place.height for place in row) for row in self.rows]
        top = float(MARGIN)
        for row, height in zip(self.rows[::-1], self.heights[::-1]):
            for place in row:
                place.y = top + height / 2
            reach = max((abs(p.x - q.x - port) for p in row for q, port in p.below), default=0)
            top += height + ROW_GAP + min(reach / 12, 30)
        self.height = top - ROW_GAP + MARGIN

    @staticmethod
    def measure(box: Box) -> Place:
        texts = [box.title, *(text for text, _ in box.lines)]
        width = max(*map(text_width, [*texts, *box.arrivals.values()]), 8 * len(box.inputs))
        return Place(box, width + 2 * PADDING, (len(texts) + bool(box.arrivals)) * LINE + PADDING)

    def connect(self, boxes: list[Box]) -> None:
        """Join neighbouring rows. All the long arrows from one box share their lanes, and so look like one trunk."""
        trunks = {box: [place] for box, place in self.places.items()}
        for box in boxes:
            target = self.places[box]
            for position, source in enumerate(box.inputs):
                trunk = trunks[source]
                while trunk[-1].row > target.row + 1:
                    self.rows[trunk[-1].row - 1].append(lane := Place(None, row=trunk[-1].row - 1))
                    _join(trunk[-1], lane, 0)
                    trunk.append(lane)
                port = ((position + 0.5) / len(box.inputs) - 0.5) * min(target.width - PADDING, 40 * len(box.inputs))
                _join(trunk[trunk[0].row - target.row - 1], target, port)

    def arrange(self) -> None:
        for row in self.rows[1:]:
            row.sort(key=lambda place: _pull(place, up=False))
            _spread(row, [_pull(place, up=False) for place in row])
        for _ in range(12):
            for rows, up in (self.rows[::-1], True), (self.rows, False):
                for row in rows:
                    _spread(row, [_pull(place, up) for place in row])

    def arrows(self) -> Iterator[tuple[list[Point], bool]]:
        """The start and the three more points of each cubic curve of a path, and whether it ends at a box."""
        for row, height in zip(self.rows, self.heights):
            for place in row:
                for target, port in place.below:
                    x, top = target.x + port, target.y - self.heights[target.row] / 2
                    end = target.y - target.height / 2 - (5 if target.box else 0)
                    stops = [(place.x, place.y + place.height / 2), (place.x, place.y + height / 2)]
                    stops += [(x, min(top - 7, end)), (x, end)]
                    points = stops[:1]
                    for (x0, y0), (x1, y1) in itertools.pairwise(stops):
                        points += (x0, (y0 + y1) / 2), (x1, (y0 + y1) / 2), (x1, y1)
                    yield points, target.box is not None


def _join(source: Place, target: Place, port: float) -> None:
    source.below.append((target, port))
    target.above.append((source, -port))


def _pull(place: Place, up: bool) -> float:
    """Where the neighbours on one side would have it. A trunk keeps straight, and the main line outweighs leaves."""
    neighbours = place.above if up else place.below
    lanes = [(other, port) for other, port in neighbours if other.box is None]
    if not up and place.box is None and lanes:
        neighbours = lanes
    weights = [4 if other.above and other.box else 1 for other, _ in neighbours]
    total = sum(weight * (other.x + port) for weight, (other, port) in zip(weights, neighbours))
    return total / sum(weights) if neighbours else place.x


def _spread(row: list[Place], wanted: list[float]) -> None:
    """The nearest positions to those wanted that keep the order and the gaps: boxes that collide move as one."""
    offsets = [0.0, *itertools.accumulate((a.width + b.width) / 2 + GAP for a, b in itertools.pairwise(row))]
    blocks: list[tuple[float, float, int]] = []  # a weighted sum of positions, its weight, and how many it stands for
    for place, x, offset in zip(row, wanted, offsets):
        weight, count = 8.0 if place.above and place.box else 1.0, 1
        total = weight * (x - offset)
        while blocks and blocks[-1][0] / blocks[-1][1] > total / weight:
            before = blocks.pop()
            total, weight, count = total + before[0], weight + before[1], count + before[2]
        blocks.append((total, weight, count))
    starts = [total / weight for total, weight, count in blocks for _ in range(count)]
    for place, start, offset in zip(row, starts, offsets):
        place.x = start + offset
