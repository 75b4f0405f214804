"""What tests/gpu checks, most important first. Each check puts its figures down before it judges."""

import json
import os
import statistics
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy

HERE = Path(__file__).parent
OWN_SUITE = ("--config", HERE / "suite.yaml")
BRIEF = ("--override", "*.argv.--seconds=1")
NO_HANG = ("--override", "*.max_duration=120")  # one job must not cost the others their turn
LEAST_SHARE = 0.95  # of a bare loop, and of what a healthy GPU of that name reaches
HEALTHY = {"NVIDIA H100 80GB HBM3": {"matmul-peak-bf16": 790, "device-memory": 3000}}
HEALTHY["NVIDIA H200"] = {"matmul-peak-bf16": 780, "device-memory": 4300}
# How far the sampler's median may be from nvidia-smi's, with nvidia-smi's name for it.
READINGS = {
    "power": ("power.draw", {"rel": 0.1}),
    "load": ("utilization.gpu", {"abs": 10}),
    "memory": ("memory.free", {"abs": 64}),  # its `used` leaves out what the driver reserves
    "temperature": ("temperature.gpu", {"abs": 3}),
}


class Bench:
    def __init__(self, scratch, device, deadline, full_length=False):
        self.length = () if full_length else BRIEF
        self.base, self.on_gpu, self.deadline = scratch / "base", device != "cpu", deadline
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("BENCHBASE_")}
        self.env |= {"VIRTUAL_ENV": sys.prefix, "HF_HUB_OFFLINE": "1", "PIP_NO_INDEX": "1"}
        self.device = device

    def python(self, *words, **env):
        """Its last JSON document. At the deadline it is stopped in a way that ends its jobs too."""
        argv, pipe = [sys.executable, *map(str, words)], subprocess.PIPE
        with subprocess.Popen(
            argv, env=self.env | env, stdout=pipe, stderr=pipe, text=True
        ) as child:
            try:
                out, err = child.communicate(timeout=self.deadline - time.time())
            except subprocess.TimeoutExpired:
                child.terminate()
                out, err = child.communicate()
                err += "\nThe time ran out."
        assert out.startswith("{"), err
        return json.loads(out)

    def __call__(self, *words):
        common = ("--base", self.base, "--use-current-env", "--format", "json")
        return self.python("-m", "benchbase", *words, *common, "--device", self.device)

    def run(self, name, *words):
        return self("run", "--run", name, *words, *(NO_HANG if self.on_gpu else ()))

    def events(self, run, kind):
        [path] = (self.base / "runs" / run).glob("*.data")
        events = map(json.loads, path.read_text().splitlines())
        return [event["data"] for event in events if event["event"] == kind]


def smi_query(uuid, fields):
    return [
        "nvidia-smi",
        "-i",
        uuid,
        f"--query-gpu={','.join(fields)}",
        "--format=csv,noheader,nounits",
    ]


def detection(bench, figures):
    report = bench.run("identity", *OWN_SUITE, "--select", "identity")
    seen, machine = report["benchmarks"]["identity"]["sizes"], report["machine"]
    figures.update(seen, machine=machine["cpu"], conditions=[g["after"] for g in report["gpus"]])
    assert report["benchmarks"]["identity"]["status"] == "ok", why_not(report)
    if bench.on_gpu:
        [device] = machine["devices"]
        figures.update(machine=device["name"], driver=machine["driver"])
        is_as_nvidia_smi_says(machine)
        assert seen["uuid"] in device["uuid"], "the job had another GPU than the one sampled"
        assert report["gpus"], "the GPU told nothing of its condition"


def is_as_nvidia_smi_says(machine):
    [device] = machine["devices"]
    fields = ["name", "driver_version", "compute_cap", "memory.total"]
    told = subprocess.check_output(smi_query(device["uuid"], fields), text=True)
    *names, mebibytes = told.strip().split(", ")
    assert names == [device["name"], machine["driver"], device["capability"]], (told, machine)
    assert abs(device["memory_bytes"] / 2**20 - float(mebibytes)) <= 1, (told, device)


def peak(bench, figures):
    """Ours beside a bare loop, one after the other on the same GPU."""
    ours = ("--config", "health", "--select", "matmul-peak-bf16,device-memory")
    report = bench.run("peak", *ours)
    ran_well(report, bench, figures)
    devices = report["machine"]["devices"]
    bare = bench.python(
        HERE / "bare_loops.py", CUDA_VISIBLE_DEVICES=devices[0]["uuid"] if devices else ""
    )
    figures["bare"] = bare
    healthy = HEALTHY.get(devices[0]["name"], {}) if devices else {}
    for name, reference in [*bare.items(), *healthy.items()] if bench.on_gpu else ():
        value = report["benchmarks"][name]["value"]
        assert value >= LEAST_SHARE * reference, f"{name}: {value:.0f}, against {reference:.0f}"
        assert value <= 1.25 * reference, f"{name}: {value:.0f} is too good against {reference:.0f}"


@contextmanager
def watched(uuid):
    """Gives a list that fills with rows of the time and nvidia-smi's READINGS."""
    rows, query = [], smi_query(uuid, [field for field, _ in READINGS.values()])
    query = ["stdbuf", "-oL", *query, "-lms", "200"]
    with subprocess.Popen(query, stdout=subprocess.PIPE, text=True) as smi:

        def collect():
            for line in smi.stdout:
                rows.append([time.time(), *numpy.genfromtxt([line], delimiter=",")])

        (reader := threading.Thread(target=collect)).start()
        try:
            yield rows
        finally:
            smi.terminate()
            reader.join()


def sampler(bench, figures):
    burn = ("--config", "health", "--select", "burn", "--override", "burn.argv.--seconds=10")
    if bench.on_gpu:
        [device] = bench.run("which", *OWN_SUITE, "--select", "nothing")["machine"]["devices"]
        samples_as_nvidia_smi_does(bench, figures, device["uuid"], *burn)
    else:
        ran_well(bench.run("sampled", *burn), bench, figures)


def samples_as_nvidia_smi_does(bench, figures, uuid, *words):
    with watched(uuid) as rows:
        report = bench.run("sampled", *words)
    ran_well(report, bench, figures)
    [result] = report["benchmarks"].values()
    records, ours = bench.events("sampled", "data"), []
    for record in (one for one in records if "gpudata" in one):
        [own] = record["gpudata"].values()
        used_mib, total_mib = own["memory"]
        own |= {"load": 100 * own["load"], "memory": total_mib - used_mib}
        ours.append([record["time"], *map(own.get, READINGS)])
    ours, theirs = numpy.array(ours), numpy.array(rows)
    theirs = numpy.array([numpy.interp(ours[:, 0], theirs[:, 0], column) for column in theirs.T]).T
    busy = theirs[:, 2] > 50
    assert busy.sum() > 3, "nvidia-smi saw no load"
    pairs = {
        name: ([statistics.median(side[busy, at]) for side in (ours, theirs)], margin)
        for at, (name, (_, margin)) in enumerate(READINGS.items(), start=1)
    }
    energy_j = (numpy.diff(theirs[:, 0]) * (theirs[1:, 1] + theirs[:-1, 1]) / 2).sum()
    pairs["energy"] = ([result["metrics"]["gpu_energy"]["value"], energy_j], {"rel": 0.1})
    figures["ours_and_nvidia_smi"] = {
        name: list(map(round, pair)) for name, (pair, _) in pairs.items()
    }
    for name, ((own, other), margin) in pairs.items():
        allowed = margin.get("abs") or margin["rel"] * other
        assert abs(own - other) <= allowed, f"{name}: {own:.0f}, and nvidia-smi says {other:.0f}"


def out_of_memory(bench, figures):
    results = bench.run("too-large", *OWN_SUITE, "--select", "too-large,afterwards")["benchmarks"]
    [job] = results["too-large"]["job_results"]
    figures.update(message=job["message"], cause=job["cause_code"])
    assert (job["status"], job["cause_code"]) == (
        "failed",
        "gpu-memory" if bench.on_gpu else "host-memory",
    ), job
    assert results["afterwards"]["status"] == "ok", "the next job did not get the device"


def queued_work(bench, figures):
    """Work that the GPU does while the next batch loads must count, with `ignore_loading` too."""
    report = bench.run("queued", *OWN_SUITE, "--select", "queued")
    result = report["benchmarks"]["queued"]
    assert result["status"] == "ok", why_not(report)
    ours, alone = result["value"], result["metrics"]["alone"]["value"]
    figures.update(ours=round(ours, 2), alone=round(alone, 2))
    assert 0.9 * alone < ours < 1.05 * alone or not bench.on_gpu, figures


def why_not(report):
    results = report["benchmarks"].items()
    jobs = ((name, job) for name, result in results for job in result["job_results"])
    return {name: job["message"] for name, job in jobs if job["status"] != "ok"}


def may_be_skipped(name, machine):
    capabilities = [float(device["capability"]) for device in machine["devices"]]
    if not capabilities or name == "local-disk":
        return True
    return name == "matmul-peak-fp8" and capabilities[0] < 8.9


def too_slow_or_fast(name, result, report):
    stored = json.loads(Path(report["path"], "manifest.json").read_text())["benchmarks"][name]
    is_known = report["machine"]["devices"][0]["name"] in HEALTHY
    if stored["entry"].get("of_peak") and is_known and result["of_peak"] is None:
        return "it has no share of the peak"
    return next((text for text in result["warnings"] if " peak" in text or "idle" in text), None)


def ran_well(report, bench, figures):
    problems = why_not(report)
    for name, result in report["benchmarks"].items():
        words = [
            f"{result['value']:.4g} {result['units']}" if result["value"] else result["status"]
        ]
        words += [f"{result['of_peak']:.0%} of peak"] if result["of_peak"] else []
        if memory := result["metrics"].get("gpu_peak_memory"):
            words.append(f"{memory['value'] / 1024:.1f} GiB")
        figures[name] = ", ".join(
            [*words, *result["warnings"], *filter(None, [problems.get(name)])]
        )
        if result["status"] == "skipped" and may_be_skipped(name, report["machine"]):
            problems.pop(name, None)
        elif (
            bench.on_gpu
            and result["status"] == "ok"
            and (doubt := too_slow_or_fast(name, result, report))
        ):
            problems[name] = doubt
    assert not problems and report["gate"]["passed"], (problems, report["gate"])


def suite(name, *selection):
    def check(bench, figures):
        ran_well(bench.run(name, "--config", name, *selection, *bench.length), bench, figures)

    return check


def inference(bench, figures):
    """The two benchmarks that download weights run on random ones of the same shapes."""
    folders = bench.python(HERE / "random_models.py", bench.base.parent)
    words = ["--config", "standard", "--select", "inference", *bench.length]
    for name, folder in folders.items():
        words += ["--override", f"{name}.argv.--model={folder}"]
    ran_well(bench.run("inference", *words), bench, figures)


def operators(bench, figures):
    """An operator's time must be the device's: queueing a large product takes the host no time."""
    # `matmul` also names the group of all four precisions.
    words = ("--config", "standard", "--select", "matmul")
    words += ("--exclude", "matmul-tf32,matmul-bf16,matmul-fp16")
    report = bench.run("operators", *words, "--profile", "torch", *BRIEF)
    profile = json.loads(Path(report["path"], "profiles/matmul/profile.json").read_text())
    assert not profile["problems"], profile["problems"]
    traced = profile["operators"]
    stack, seconds = max(traced["stacks"], key=lambda row: row[1])
    name, share = traced["frames"][stack[-1]]["name"], seconds / traced["seconds"]
    figures.update(operator=name, share=round(share, 3))
    assert name == "aten::mm" and 0.8 < share < 1.05, (name, share)


def tuning(bench, figures):
    """Whether anything is faster is the GPU's matter. The search must measure its candidates."""
    first = "resnet.encoder.stages.0.layers.0.layer.0.convolution"
    search = ("--scope", "operator", "--tune-ops-name", first, "--confirm", "2")
    result = bench("tune", "resnet18", "--config", "standard", *search, *BRIEF)
    timed = [part["timed"] for part in result["search"]["parts"] if part["chosen"]]
    figures.update(
        {key: result[key] for key in ("before", "after", "stored")}, operators=len(timed)
    )
    assert any(timed) and result["before"] > 0, result


CHECKS = {
    "detection": detection,
    "peak": peak,
    "sampler": sampler,
    "out-of-memory": out_of_memory,
    "queued-work": queued_work,
    # Left out are the benchmarks that need several GPUs or nodes.
    "health": suite("health", "--exclude", "collectives,collectives-pairs,peer-copy"),
    "llm": suite("llm", "--exclude", "llama-fsdp-nodes"),
    "standard": suite("standard", "--exclude", "allreduce,inference"),
    "inference": inference,
    "operators": operators,
    "tuning": tuning,
}
