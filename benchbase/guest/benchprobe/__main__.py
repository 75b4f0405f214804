"""Runs a script under voir, or a program that hides its records in its output.

It runs in the benchmark's own environment, and uses only voir and the standard library.
"""

import sys

_USAGE = """python -m benchprobe voir [--settings JSON] (SCRIPT | -m MODULE) [ARGUMENTS]
python -m benchprobe stdout PROGRAM [ARGUMENTS]"""

if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in ("voir", "stdout"):
        sys.exit(f"{_USAGE}\n\n{__doc__}")
    if sys.argv[1] == "stdout":
        from benchprobe.smuggled import run_separating

        run_separating(sys.argv[2:])
    from benchprobe.launch import run_under_voir

    run_under_voir(sys.argv[2:])
