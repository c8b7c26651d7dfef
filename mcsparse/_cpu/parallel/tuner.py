"""Learn from the calls themselves whether threads make a sweep or a factorization faster.

No model can tell: it turns on free memory bandwidth, and on whether a BLAS library's threads are
still spinning from the solver's last dot product. The result is the same either way.
"""

import math

_FIRST_TRIAL = 4  # a few one-off calls should not pay for planning the tasks
_SECONDS_BEFORE_TRIAL = 0.01  # nor a brief solve risk a helper that finds no free core
_TRIAL_CALLS = 3
_LONGEST_PAUSE = 512
_REQUIRED_GAIN = 1.05


class Tuner:
    """Uses the faster way, and tries the other at growing intervals. Races only cost time."""

    def __init__(self, prefers_threads: bool = False) -> None:
        self._prefers_threads = prefers_threads
        self._usual_seconds, self._total_seconds = math.inf, 0.0
        self._pause = self._calls_to_trial = _FIRST_TRIAL
        self._trial_seconds: list[float] = []

    def uses_threads(self) -> bool:
        return self._prefers_threads != (self._calls_to_trial <= 0)

    def record(self, seconds: float) -> None:
        """Take note of the call that `uses_threads` was last asked about."""
        if self._calls_to_trial > 0:
            self._total_seconds += seconds
            if self._calls_to_trial > 1 or self._total_seconds > _SECONDS_BEFORE_TRIAL:
                self._calls_to_trial -= 1
            recent = min(seconds, self._usual_seconds) if self._pause == _FIRST_TRIAL else None
            self._usual_seconds = recent or 0.75 * self._usual_seconds + 0.25 * seconds
            return
        trial = self._trial_seconds = [*self._trial_seconds, seconds]
        if len(trial) >= _TRIAL_CALLS:
            self._conclude(sum(trial[1:]) / len(trial[1:]))  # the first call also plans and warms

    def _conclude(self, trial_seconds: float) -> None:
        handicap = 1 / _REQUIRED_GAIN if self._prefers_threads else _REQUIRED_GAIN
        if trial_seconds * handicap < self._usual_seconds:
            self._prefers_threads = not self._prefers_threads
            self._usual_seconds, self._pause = trial_seconds, 2 * _FIRST_TRIAL
        self._pause = self._calls_to_trial = min(4 * self._pause, _LONGEST_PAUSE)
        self._trial_seconds = []
