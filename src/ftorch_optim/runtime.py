"""Settings and counts that belong to the whole process."""

from ._abi import check, fetch, lib


def manual_seed(seed: int) -> None:
    """Seed libtorch's random numbers, as torch.manual_seed does."""
    check(lib.ftorch_manual_seed(seed))


def set_num_threads(count: int) -> None:
    """Set how many threads one operation may use."""
    check(lib.ftorch_set_num_threads(count))


def get_num_threads() -> int:
    return int(fetch("int32_t", lib.ftorch_get_num_threads))


def live_handles() -> int:
    """How many tensors, models and optimizers exist now, for finding leaks."""
    return int(lib.ftorch_live_handles())
