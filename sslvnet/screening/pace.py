"""The steady rate of work that arrives in bursts."""

import time
from collections import deque
from statistics import linear_regression


class Pace:
    def __init__(self) -> None:
        self.done = 0
        self._marks: deque[tuple[float, int]] = deque(maxlen=200)

    def add(self, count: int) -> None:
        self.done += count
        self._marks.append((time.perf_counter(), self.done))

    def rate(self) -> float:
        """Items a second: the slope through recent arrivals, which start-up does not affect."""
        if len(self._marks) < 4:
            return 0.0
        return linear_regression(*zip(*self._marks, strict=True)).slope
