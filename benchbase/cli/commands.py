"""Every command. Each is the module of its name."""

# Only the chosen command's module is imported, and it imports the heavy layers when it runs.
COMMANDS = {
    "run": "run benchmarks, after any install and prepare that is missing",
    "report": "summarize runs",
    "compare": "say what changed between two runs, and whether it is more than noise",
    "history": "find the changes in a series of runs",
    "nodes": "give each node of a cluster a verdict",
    "import": "make runs of the files that tools such as fio or nccl-tests wrote",
    "ab": "measure two variants against each other, in pairs",
    "reproduce": "rebuild a run's software, run it again and compare",
    "bisect": "find the package, code or setting behind a change",
    "tune": "search a benchmark's settings, and remember the best",
    "model": "predict cost from size: fit, predict, calibrate, batch",
    "list": "show the resolved suite",
    "pin": "resolve requirements.in into pinned files",
    "install": "build the benchmarks' environments",
    "prepare": "prepare the benchmarks' data",
    "bundle": "pack a suite, its packages and its data for a machine without a network",
    "status": "show how far runs have come",
    "cancel": "cancel a run or the nightly on Slurm",
    "nightly": "run, judge against earlier nights, and raise an alarm",
    "prune": "delete old runs",
    "doctor": "check the machine and the suite",
    "new": "scaffold a benchmark",
    "completion": "print shell completion, for bash or zsh",
    "schema": "print the JSON Schema of a suite, for editors",
}
