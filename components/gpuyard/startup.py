"""What a process of ours does first."""

import atexit
import gc


def collect_less() -> None:
    """Nearly all that we make lasts until the end, so Python's own pace spends a fifth of a run looking for garbage."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
