"""The summaries of one symbol's open windows, at a cost that does not grow with their overlap."""

from dataclasses import dataclass, field

from rxtrading.core.state.plain import saved_as
from rxtrading.operators.windows.summaries import Summarizer, Summary


@saved_as("Panes")
@dataclass(slots=True)
class Panes:
    """A queue made of two stacks. Nothing is ever subtracted, so a wild value leaves no trace.

    A window holds the events of all that opened after it, so each keeps only its pane: the
    events up to the start of the next. When the oldest is wanted, all are `settled`, by merging
    into each the panes that follow it. What comes `since` belongs to all of those alike.
    """

    summaries: list[Summary] = field(default_factory=list)
    settled: int = 0
    since: Summary = field(default_factory=list)

    def taking(self, newest: int, opened: int, summarizer: Summarizer) -> list[Summary]:
        """Those that take an event of the windows up to the `newest`, out of so many `opened`."""
        while len(self.summaries) < opened:
            self.summaries.append(summarizer.blank())
        if newest + 1 < self.settled:  # it was delayed
            return self.summaries[: newest + 1]
        if newest < self.settled:
            return [self.since]
        return [self.summaries[newest], self.since] if self.settled else [self.summaries[newest]]

    def pop(self, summarizer: Summarizer) -> Summary:
        """The summary of the oldest window, which is closed."""
        summaries = self.summaries
        if not self.settled:
            for at in range(len(summaries) - 1, 0, -1):
                summaries[at - 1] = summarizer.merged(summaries[at - 1], summaries[at])
            self.settled, self.since = len(summaries), summarizer.blank()
        self.settled -= 1
        return summarizer.merged(summaries.pop(0), self.since)
