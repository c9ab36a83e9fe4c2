"""One progress display for a whole job: a bar on a terminal, and a line now and then in a log.

A fold leaves its progress in its folder, so the display works wherever the folds train.
"""

import json
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from time import monotonic

from tqdm import tqdm

from thoraxnet.common.formats.run_folder import RunFolder
from thoraxnet.common.training.callbacks.progress import SECONDS_BETWEEN_REPORTS, Progress
from thoraxnet.data.console import say

SECONDS_BETWEEN_LINES = 30
PROGRESS = ".progress"


class Display:
    """Shows what is done, and the time left at the pace since it first showed anything."""

    def __init__(self) -> None:
        self.bar: tqdm | None = None
        self.first: tuple[float, float] | None = None
        self.printed_at = monotonic()

    def show(self, share: float, *facts: str) -> None:
        now = monotonic()
        self.first = began, share_before = self.first or (now, share)
        if share_before < share < 1:
            seconds = (now - began) * (1 - share) / (share - share_before)
            facts = (*facts, f"{tqdm.format_interval(seconds)} left")
        status = ", ".join(filter(None, facts))
        if sys.stderr.isatty() or "ipykernel" in sys.modules:
            self._draw(share, status)
        elif now - self.printed_at >= SECONDS_BETWEEN_LINES:
            self.printed_at = now
            say(f"{share:.0%} done: {status}")

    def show_training(self, progress: Progress) -> None:
        epochs = _epochs(progress.epochs_done, progress.epochs)
        self.show(progress.share, epochs, progress.validation)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()

    def _draw(self, share: float, status: str) -> None:
        if self.bar is None:
            layout = "{percentage:3.0f}%|{bar:10}| {desc}"
            self.bar = tqdm(total=1, bar_format=layout, leave=False, dynamic_ncols=True)
        self.bar.n = share
        self.bar.set_description_str(status)


@contextmanager
def shown_here() -> Iterator[Callable[[Progress], None]]:
    """Give a single training the function that shows its progress."""
    with closing(Display()) as display:
        yield display.show_training


@contextmanager
def left_in(fold: RunFolder) -> Iterator[Callable[[Progress], None]]:
    """Give a fold the function that leaves its progress in its folder, until it has trained."""

    def leave(progress: Progress) -> None:
        (fold / PROGRESS).write_text(json.dumps(asdict(progress)), "utf-8")

    yield leave
    (fold / PROGRESS).unlink(missing_ok=True)


class FoldsProgress:
    """Sums up the progress that folds leave in their folders."""

    def __init__(self, folds: Sequence[RunFolder]) -> None:
        self.folds = folds
        self.known: dict[RunFolder, Progress] = {}
        self.validation = ""

    def show_on(self, display: Display) -> None:
        finished = {fold for fold in self.folds if fold.is_finished}
        for fold in {*self.folds} - finished:
            self._read(fold)
        running = [progress for fold, progress in self.known.items() if fold not in finished]
        share = (len(finished) + sum(progress.share for progress in running)) / len(self.folds)
        # A fold that has not begun is taken to have as many epochs as the others.
        lengths = [progress.epochs for progress in self.known.values()] or [0]
        epochs = round(len(self.folds) * sum(lengths) / len(lengths))
        folds = f"{len(finished)}/{len(self.folds)} folds"
        display.show(share, folds, _epochs(share * epochs, epochs), self.validation)

    def _read(self, fold: RunFolder) -> None:
        with suppress(OSError, ValueError):  # the fold has not begun, or is writing just now
            progress = Progress(**json.loads((fold / PROGRESS).read_bytes()))
            if progress.validation and progress != self.known.get(fold):
                self.validation = progress.validation
            self.known[fold] = progress


@contextmanager
def watching(folds: Sequence[RunFolder]) -> Iterator[None]:
    """Show the progress of these folds while the block runs."""
    progress, ended = FoldsProgress(folds), threading.Event()

    def watch() -> None:
        with closing(Display()) as display:
            progress.show_on(display)
            while not ended.wait(SECONDS_BETWEEN_REPORTS):
                progress.show_on(display)

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _epochs(done: float, epochs: int) -> str:
    whole = int(round(done, 6))
    return f"{whole}/{epochs} epochs" if epochs else f"{whole} epochs" if whole else ""
