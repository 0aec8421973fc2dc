"""Saying what cachelab is busy with."""

from rich.console import Console
from rich.status import Status
from rich.text import Text

_REFRESHES_PER_SECOND = 4


class Progress:
    """A spinner on a terminal. Elsewhere only image builds are shown, since they take minutes."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self._status = Status("", console=console, refresh_per_second=_REFRESHES_PER_SECOND)

    def __call__(self, step: str) -> None:
        """Show a step in place of the last. An empty one clears the line."""
        if not self.console.file.isatty():
            if step.startswith(("Building", "Pulling")):
                self.say(step)
        elif step:
            self._status.update(Text(step))
            self._status.start()
        else:
            self._status.stop()

    def say(self, text: str) -> None:
        """Print a line that stays."""
        self.console.print(Text(text), soft_wrap=True)
