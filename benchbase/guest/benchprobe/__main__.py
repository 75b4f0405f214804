"""python -m benchprobe voir [--settings JSON] SCRIPT [ARGUMENTS]

Runs a script under voir inside its own environment. Uses only voir and the standard library.
"""

import sys

from benchprobe.launch import run_under_voir

if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] != "voir":
        sys.exit(__doc__)
    run_under_voir(sys.argv[2:])
