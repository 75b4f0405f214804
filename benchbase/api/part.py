"""What a batch script or an ssh session runs on its node."""

from benchbase.backends.part import run_part as run_part
