"""Samples in Python, before they are records: finding a bad id, and the source text that it came from."""

from typing import Any, Dict, Iterator, NamedTuple, Optional, Sequence

from t2t_guard.rules import IdRule, is_bad

_LONGEST_QUOTE = 300


def first_bad(ids: Sequence[int], rule: IdRule) -> Optional[int]:
    if len(ids) == 0 or (min(ids) >= 0 and max(ids) < rule.vocab_size):
        return None
    return next((position for position, value in enumerate(ids) if is_bad(int(value), rule)), None)


def quote(text: Any) -> str:
    """Escaped and shortened, since it is bound for a terminal."""
    quoted = repr(text)
    return quoted if len(quoted) <= _LONGEST_QUOTE else f"{quoted[:_LONGEST_QUOTE]}..."


class Origin(NamedTuple):
    stream: object  # The call of generate_samples.
    number: int
    sample: Any
    text: Dict[str, Any]  # A copy, because encoding overwrites the sample.


class SourceTracker:
    """Watches `generate_samples`, so that an encoded sample can be traced to its text."""

    def __init__(self) -> None:
        self._latest: Optional[Origin] = None
        self._previous: Optional[Origin] = None

    def watch(self, samples: Any) -> Any:
        """A list is left as it is, since its reader may index or shuffle it."""
        return self._watch(samples) if isinstance(samples, Iterator) else samples

    def origin_of(self, encoded: Any) -> Optional[Origin]:
        """Call it once for each encoded sample. None where a problem buffers, and a guess could be wrong."""
        latest, previous = self._latest, self._previous
        self._previous = latest
        if latest is None:
            return None
        expected = previous.number + 1 if previous and previous.stream is latest.stream else 0
        return latest if latest.sample is encoded or latest.number == expected else None

    def _watch(self, samples: Iterator[Any]) -> Iterator[Any]:
        for number, sample in enumerate(samples):
            self._latest = Origin(samples, number, sample, dict(sample) if isinstance(sample, dict) else {})
            yield sample
        self._latest = None
