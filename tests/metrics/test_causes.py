"""A cause comes from the error that ended the job."""

import pytest

from benchbase.core.verdicts import Cause
from benchbase.metrics.causes import Known, cause_of_ending


def traceback(exception):
    return (
        f'Traceback (most recent call last):\n  File "main.py", line 1\n    step()\n{exception}\n'
    )


NO_MODULE = "ModuleNotFoundError: No module named 'apex'"
NO_MEMORY = (
    "RuntimeError: CUDA error: out of memory\nKernel errors cannot be placed.\nEnable assertions."
)
CHAINED = "\nThe above exception was the direct cause of the following exception:\n\n"
HANDLING = "\nDuring handling of the above exception, another exception occurred:\n\n"
TORCHRUN = "E0101 10:00:00 api.py] failed (exitcode: 1) local_rank: 0\n" + traceback(
    "torch.errors.ChildFailedError: \n" + "Failures:\n  rank : 0\n  error_file: <N/A>\n" * 9
)
MPIRUN = f"{'-' * 74}\nPrimary job  terminated: 1 process failed.\nIt cannot go on.\n{'-' * 74}\n"
STEPS = "".join(f"step {n}\n" for n in range(9))


@pytest.mark.parametrize(
    ("stderr", "stdout", "cause"),
    [
        (traceback("ValueError: bad"), NO_MODULE, None),
        (f"{NO_MODULE}\n" + traceback("ValueError: bad"), "", None),
        (traceback(NO_MODULE) + HANDLING + traceback("KeyError: 'x'"), "", None),
        (traceback(NO_MODULE) + "solver: error: the mesh is broken\n", "", None),
        ("cat: /etc/motd: Permission denied\nerror: the mesh is broken\n", "", None),
        ("UserWarning: libcudnn.so: cannot open shared object file\n", "", None),
        ("Permission denied for the cache, falling back to /tmp\nSegmentation fault\n", "", None),
        ("", f"{NO_MODULE}\n{STEPS}", None),
        (f"{NO_MEMORY}, retrying\n" + traceback(NO_MODULE), "", Cause.SOFTWARE),
        (f"{NO_MODULE}\n" + traceback(NO_MEMORY), "", Cause.GPU_MEMORY),
        (traceback(NO_MEMORY) + TORCHRUN, "", Cause.GPU_MEMORY),
        (
            traceback(NO_MEMORY) + traceback("OSError: Connection reset by peer"),
            "",
            Cause.GPU_MEMORY,
        ),
        (
            traceback(NO_MEMORY) + "Exception ignored in: f\n" + traceback("KeyError"),
            "",
            Cause.GPU_MEMORY,
        ),
        (traceback("PermissionError: x") + CHAINED + traceback("OSError: y"), "", Cause.PERMISSION),
        (f"write: No space left on device\n{MPIRUN}srun: error: task 0\n", "", Cause.DISK_FULL),
        (
            "terminate called after throwing\n  what(): std::bad_alloc\nAborted\n",
            "",
            Cause.HOST_MEMORY,
        ),
        ("Warning: slow\n", f"{STEPS}CUDA out of memory\nTraining failed.\n", Cause.GPU_MEMORY),
        (f"{STEPS}slurmstepd: error: Detected 1 oom_kill event\n", "", Cause.HOST_MEMORY),
    ],
    ids=lambda value: "" if type(value) is str else None,
)
def test_the_last_error_gives_the_cause(stderr, stdout, cause):
    known = cause_of_ending([stderr, stdout])
    assert (known and known.code) == cause


def test_a_suite_s_own_error_may_come_earlier_unless_it_is_only_a_warning():
    own = [Known(r"licence (\d+)", r"licence \1 is refused", "Renew it.")]
    ending = traceback("RuntimeError: the compile stopped")
    assert cause_of_ending([f"licence 42\n{ending}"], own).cause == "licence 42 is refused"
    assert cause_of_ending([f"warning: licence 42 ends soon\n{ending}"], own) is None
