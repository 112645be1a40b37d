"""These tests run inside tests/rigs/with-kvm."""

from engines.emulated import as_caller, only_in_the_rig  # noqa: F401
