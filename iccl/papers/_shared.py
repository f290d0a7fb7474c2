"""What the papers share: frozen tasks that check their fields, and the end of a descent."""

from iccl.training.diagnoses import diverged
from iccl.training.run import warn


def set_fields(frozen: object, **values: object) -> None:
    """Replace the fields of a `frozen` dataclass by their checked values, as it is built."""
    for name, value in values.items():
        object.__setattr__(frozen, name, value)


def status_after(first_loss: float, last_loss: float, overflowed: bool, remedy: str) -> str:
    """How a descent on an exact loss ended. If it diverged, a warning gives the `remedy`."""
    if overflowed or diverged(first_loss, last_loss):
        warn(f"Training diverged. {remedy}")
        return "diverged"
    return "stopped"
