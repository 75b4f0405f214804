"""What a batch script runs on its node."""

from benchbase.backends.slurm.part import run_part as run_part
