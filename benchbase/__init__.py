"""Measure how fast a machine is, and whether a change made it slower. See docs/library.md."""

TYPE_CHECKING = False  # importing typing would slow `bench --help`
if TYPE_CHECKING:
    from benchbase.api.library import compare, history, load, run
    from benchbase.core.errors import BenchError
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'benchbase' has no attribute '{name}'")
        from benchbase.api import library

        return getattr(library, name)

    def __dir__() -> list[str]:
        return __all__


__all__ = ["BenchError", "compare", "history", "load", "run"]
