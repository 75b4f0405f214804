"""Records are msgspec's Structs. A hundred dataclasses would take a fifth of a command's start."""

from typing import TYPE_CHECKING

from msgspec import Struct, field
from msgspec.structs import asdict

if TYPE_CHECKING:  # mypy checks the keywords of this one only
    from dataclasses import replace
else:
    from msgspec.structs import replace

__all__ = ["Struct", "asdict", "field", "replace"]
