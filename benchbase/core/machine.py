"""A machine and its software, as stored with each run."""

from collections import Counter

from benchbase.core.records import Struct

UNKNOWN_HARDWARE = "unknown hardware"
PEAK_UNITS = {**dict.fromkeys(("fp32", "tf32", "fp16", "bf16", "fp8"), "TFLOP/s"), "memory": "GB/s"}


class Device(Struct, frozen=True):
    index: int  # position among the devices that benchbase may use
    uuid: str
    name: str
    memory_bytes: int | None
    selector: str  # what picks it in the vendor's *_VISIBLE_DEVICES
    capability: str | None = None  # CUDA's, such as 9.0
    partition: str | None = None  # how it was cut from a whole GPU: MIG, or a mode such as CPX


class Condition(Struct, frozen=True, omit_defaults=True):
    """What a GPU says of its own health. What it cannot tell is None."""

    corrected_errors: int | None = None  # of ECC, since the driver was loaded
    uncorrected_errors: int | None = None
    remapped_rows: int | None = None
    remap_pending: bool | None = None
    remap_failed: bool | None = None
    pcie_width: int | None = None
    pcie_full_width: int | None = None
    nvlinks: int | None = None  # that are up
    power_limit_w: float | None = None

    def rise(self, field: str, over: "Condition") -> int:
        """Return by how much this condition's figure is the larger, or 0 unless both have it."""
        now, before = getattr(self, field), getattr(over, field)
        return 0 if None in (now, before) else max(0, round(now - before))


class Machine(Struct, frozen=True):
    host: str = ""
    cpu: str = ""
    cpu_count: int = 0
    memory_bytes: int | None = None
    system: str = ""
    arch: str = "cpu"
    driver: str | None = None
    devices: tuple[Device, ...] = ()
    nodes: int = 1  # of the allocation that it is the first of
    partition: str | None = None
    features: tuple[str, ...] = ()  # Slurm's: with --each-node, or if an expectation names one
    cuda: str | None = None  # the newest that the driver's library offers

    def describe(self) -> str:
        """Return the hardware in a line, without host names and drivers, so that like machines share it."""
        kinds = Counter((device.name, _gibibytes(device.memory_bytes)) for device in self.devices)
        parts = [f"{count} x {name} {size}".strip() for (name, size), count in kinds.items()]
        parts.append(f"{self.cpu_count} x {self.cpu}" if self.cpu and self.cpu_count else self.cpu)
        parts.append(_gibibytes(self.memory_bytes))
        return ", ".join(filter(None, parts)) or UNKNOWN_HARDWARE


class Software(Struct):
    NEVER_SECRET = ("python", "packages", "image", "modules")

    python: str | None = None
    packages: dict[str, str] = {}
    image: str | None = None  # a digest
    modules: dict[str, str] = {}
    tools: dict[str, str] = {}  # versions of compilers and mpirun, and a build's $VARIABLES


def _gibibytes(size_bytes: int | None) -> str:
    """Give two significant digits, since what is reserved changes with each kernel and driver."""
    if not size_bytes:
        return ""
    rounded = float(f"{size_bytes / 2**30:.2g}")
    return f"{rounded:g} GiB"
