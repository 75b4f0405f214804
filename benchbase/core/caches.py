"""What is read once in a command, and afresh by the next one in the same process."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
_clearers: list[Callable[[], None]] = []


def once_a_command(function: Function) -> Function:
    cached = functools.cache(function)
    _clearers.append(cached.cache_clear)
    return cast(Function, cached)


def forget() -> None:
    for clear in _clearers:
        clear()
