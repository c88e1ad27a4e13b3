"""The same work on many hosts."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from gpuyard.waiting import Failure, Report

Result = TypeVar("Result")

# A jump host turns away more than ten logins at once.
THROUGH_A_JUMP_HOST = 8
DIRECTLY = 48


def on_each(
    names: Iterable[str],
    work: Callable[[str], Result],
    at_once: int = THROUGH_A_JUMP_HOST,
    *,
    report: Report = lambda _: None,
    done: str = "done",
) -> tuple[dict[str, Result], list[str]]:
    """The results by host, and a line for each host that failed. No failure stops another host.

    `report` hears of each host as it ends, with the word `done` if that went well.
    """
    results, failures = {}, []
    pool = ThreadPoolExecutor(at_once)
    try:
        futures = {pool.submit(work, name): name for name in names}
        for count, future in enumerate(as_completed(futures), 1):
            report(f"{futures[future]}: {'failed' if future.exception() else done} ({count} of {len(futures)})")
        for future, name in futures.items():
            try:
                results[name] = future.result()
            except Failure as failure:
                failures.append(f"- {name}: {failure}")
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # after Ctrl-C, no further host is begun
    return results, failures


def require_all(failures: list[str], heading: str, remedy: str) -> None:
    if failures:
        raise Failure("\n".join([f"{heading}:", *failures, f"{remedy}."]))
