"""What the package raises. A program that fails is a result, and never one of these."""


class SandboxError(Exception):
    """The sandbox itself failed. `hint` is the remedy, or empty when none is known."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message} (hint: {self.hint})" if self.hint else self.message


class UsageError(SandboxError, ValueError):
    """A setting, profile or job is wrong."""


class RefusedError(SandboxError):
    """This host cannot apply a protection that the policy asks for, so nothing ran."""


class SandboxClosedError(SandboxError):
    """The sandbox was closed, was lost or reached the end of its lifetime."""


class SandboxWarning(UserWarning):
    """A notice for the operator, such as that a profile isolates nothing."""
