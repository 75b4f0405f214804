"""GPUs that this machine does not have, behind fakes of the vendors' libraries."""

import os
import sys
import time

import pytest
from harness import RATES
from on_gpu import checks

from benchbase.core import cuda
from benchbase.core.machine import Device, Machine
from benchbase.planning.wrappers import ContainerCall

WORKS = """
    import time
    from giving import give
    for _ in range(25):
        time.sleep(0.1)
        give(task="train", rate=1000, units="images/s")
    """
# AMD SMI lists these two in the opposite order to ROCr, and the second has no power reading.
AMDSMI = """
    import types
    class AmdSmiException(Exception): pass
    AmdSmiTemperatureType = types.SimpleNamespace(HOTSPOT=1)
    AmdSmiTemperatureMetric = types.SimpleNamespace(CURRENT=0)
    def amdsmi_init(): pass
    def amdsmi_get_processor_handles(): return ["b", "a"]
    def amdsmi_get_gpu_kfd_info(h): return {"node_id": {"a": 2, "b": 3}[h]}
    def amdsmi_get_gpu_enumeration_info(h): return {"hip_uuid": "GPU-" + h * 16}
    def amdsmi_get_gpu_asic_info(h): return {"market_name": "Fake Instinct"}
    def amdsmi_get_gpu_driver_info(h): return {"driver_version": "6.10"}
    def amdsmi_get_gpu_vram_usage(h): return {"vram_total": 65536, "vram_used": 512}
    def amdsmi_get_gpu_activity(h): return {"gfx_activity": 80}
    def amdsmi_get_temp_metric(h, sensor, metric): raise AmdSmiException
    def amdsmi_get_gpu_metrics_info(h): return {"throttle_status": "N/A"}
    def amdsmi_get_gpu_process_list(h): return []
    def amdsmi_get_power_info(h):
        return {"current_socket_power": "N/A", "average_socket_power": 300 if h == "a" else "N/A"}
    """


@pytest.fixture
def nvidia(nvidia):
    nvidia.add("a", WORKS, plan={"method": "per_gpu"})
    return nvidia


def assigned(project, variable, *words):
    return [job["env"].get(variable) for job in project.json("run", "--dry-run", *words)["jobs"]]


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        (None, ["GPU-ccc0", "GPU-aaa1", "MIG-ddd0", "MIG-eee1"]),
        ("1,0", ["GPU-aaa1", "GPU-ccc0"]),
        ("0,-1,1", ["GPU-ccc0"]),
        ("GPU-aa,MIG-eee1", ["GPU-aaa1", "MIG-eee1"]),
        ("", [""]),
    ],
)
def test_each_visible_device_gets_one_job(nvidia, visible, expected):
    nvidia.env.update({} if visible is None else {"CUDA_VISIBLE_DEVICES": visible})
    assert assigned(nvidia, "CUDA_VISIBLE_DEVICES") == expected
    assert nvidia.json("list")["benchmarks"]["a"]["install_variant"] == (
        "cpu" if visible == "" else "cuda"
    )


def test_device_picks_among_the_visible(nvidia):
    nvidia.env["CUDA_VISIBLE_DEVICES"] = "1,0"
    assert assigned(nvidia, "CUDA_VISIBLE_DEVICES", "--device", "1") == ["GPU-ccc0"]
    assert assigned(nvidia, "CUDA_VISIBLE_DEVICES", "--device", "cpu") == [""]
    assert (
        "Choose: 0 (Fake GPU, GPU-aaa1)"
        in nvidia.bench("run", "--device", "GPU-bbb2", expect=2).err
    )


@pytest.mark.slow
def test_readings_become_energy_and_warnings(nvidia):
    nvidia.add("shared", WORKS, plan={"n": 2})
    results = nvidia.results("--device", "0,1")
    for result in results.values():  # two jobs on two GPUs of 200 W, whether they share them or not
        metrics = {name: metric["value"] for name, metric in result["metrics"].items()}
        assert (metrics["gpu_peak_memory"], metrics["work_per_joule"]) == (2048, 5)
        assert 400 * 1.0 < metrics["gpu_energy"] < 400 * (metrics["wall_time"] + 1)
    warnings = " ".join(results["a"]["warnings"])
    assert all(
        text in warnings for text in ("GPU 1 was nearly idle", "GPU 1 was throttled (heat)", "4242")
    )
    assert "GPU 0" not in warnings and "process 4242" in nvidia.bench("doctor").out


def test_what_a_slice_cannot_report_is_absent(nvidia):
    metrics = nvidia.results("--device", "MIG-d")["a"]["metrics"]
    assert [name for name in metrics if "gpu" in name or "joule" in name] == ["gpu_peak_memory"]


def test_amd(project):
    project.env["ROCM_PATH"] = str(project.write("rocm/share/amd_smi/amdsmi.py", AMDSMI).parents[2])
    del project.env["CUDA_VISIBLE_DEVICES"]
    project.add("a", WORKS, plan={"method": "per_gpu"})
    assert assigned(project, "ROCR_VISIBLE_DEVICES") == ["0", "1"]
    report = project.json("run")
    metrics = report["benchmarks"]["a"]["metrics"]
    assert (report["machine"]["arch"], metrics["gpu_load"]["value"]) == ("rocm", pytest.approx(80))
    assert not {"gpu_energy", "gpu_peak_temperature"} & set(metrics)  # half the energy is no total
    project.env["ROCR_VISIBLE_DEVICES"] = "GPU-" + "b" * 16
    assert assigned(project, "ROCR_VISIBLE_DEVICES") == ["1"]


def test_what_the_machine_lacks_is_skipped_with_the_reason(project):
    project.add("a", requires={"gpus": 2}, weight=0)
    project.add("b")
    assert "not judged: a (skipped)" in project.bench("run", expect=1).out
    project.set("a", may_skip=True)
    project.bench("run", "--fail-on-skip", expect=1)
    ran = project.bench("run")
    assert "needs 2 GPUs, and this machine has 0" in ran.out and "Score: 100.0" in ran.out


def test_a_service_has_its_jobs_gpus_and_they_are_sampled(nvidia):
    nvidia.env["CUDA_VISIBLE_DEVICES"] = "1,0"
    server = ["sh", "-c", "echo serving on $CUDA_VISIBLE_DEVICES; sleep 100"]
    nvidia.set("b", command=["sleep", 2], service={"command": server, "ready": {"log": "serving"}})
    nvidia.results("--select", "b")
    assert nvidia.file("b.service.0.log").read_text().split()[-1] == "GPU-aaa1,GPU-ccc0"
    readings = (event["data"].get("gpudata") for event in nvidia.events("b.0"))
    assert len(next(filter(None, readings))) == 2


def test_without_mig_jobs_get_numbers_in_the_order_of_nvml(nvidia):
    nvidia.env.update(FAKE_COUNT="2", CUDA_VISIBLE_DEVICES="GPU-aaa1,GPU-ccc0")
    assert assigned(nvidia, "CUDA_VISIBLE_DEVICES") == ["1", "0"]
    assert assigned(nvidia, "CUDA_DEVICE_ORDER") == ["PCI_BUS_ID"] * 2


def test_ranks_never_span_mig_slices_and_a_loader_gets_no_gpu(nvidia):
    nvidia.set("a", plan={}, torchrun=True)
    assert assigned(nvidia, "CUDA_VISIBLE_DEVICES") == ["GPU-ccc0,GPU-aaa1"]
    assert assigned(nvidia, "CUDA_VISIBLE_DEVICES", "--device", "2,3") == ["MIG-ddd0"]
    loader = ("--config", "standard", "--select", "dataloader")
    assert assigned(nvidia, "CUDA_VISIBLE_DEVICES", *loader) == [""]


def test_a_job_runs_by_its_gpu_unless_those_cpus_are_not_ours(nvidia):
    allowed = sorted(os.sched_getaffinity(0))
    nvidia.env.update(FAKE_COUNT="2", FAKE_NEAR_0=str(2 ** allowed[0]), FAKE_NEAR_1=str(2**63))
    main = RATES + "import os\nprint(sorted(os.sched_getaffinity(0)))"
    nvidia.add("a", main, plan={"method": "per_gpu", "numa": True})
    nvidia.results()
    printed = [nvidia.file(f"a.{n}.stdout").read_text() for n in (0, 1)]
    assert printed == [f"{allowed[:1]}\n", f"{allowed}\n"]


def test_a_gpu_that_breaks_fails_its_job_and_its_node(nvidia):
    nvidia.env.update(FAKE_COUNT="2", FAKE_FAULT=str(nvidia.root / "fault"))
    nvidia.add("a", RATES + "import os\nopen(os.environ['FAKE_FAULT'], 'w')")
    report = nvidia.json("run", expect=1)
    jobs = report["benchmarks"]["a"]["job_results"]
    assert [job["reason_code"] for job in jobs] == [None, "gpu-fault"]
    assert [[fault["message"] for fault in gpu["faults"]] for gpu in report["gpus"]] == [
        [],
        [
            "had 1 uncorrected ECC error during the run",
            "has a PCIe link of x8, down from x16 before the run",
            "has 3 NVLinks up, down from 4 before the run",
        ],
    ]
    assert (
        "GPU 1 has a PCIe link of x8, where its peers have x16" in nvidia.bench("run", expect=1).out
    )
    [node] = nvidia.json("nodes", expect=1)["nodes"].values()
    assert node["verdict"] == "bad" and {reason["device"] for reason in node["reasons"]} == {1}


@pytest.mark.parametrize(
    ("driver", "capability", "offered", "runs"),
    [
        ("580.65.06", "9.0", None, {12.8, 13.0}),
        ("535.104.05", "8.0", "12.2", {12.8}),
        ("535.104.05", "8.0", "13.0", {12.8, 13.0}),  # with the compatibility package
        ("580.65.06", "7.0", "13.0", {12.8}),
        ("580.65.06", "6.0", "13.0", set()),
        ("470.82", "8.0", "11.4", set()),
        (None, None, None, {12.8, 13.0}),
    ],
)
def test_which_builds_a_machine_runs(driver, capability, offered, runs):
    gpu = Device(0, "", "GPU", None, "0", capability)
    machine = Machine(arch="cuda", driver=driver, cuda=offered, devices=(gpu,))
    builds = {12.8: (12, 8), 13.0: (13, 0)}
    assert {name for name, build in builds.items() if not cuda.mismatch(build, machine)} == runs


@pytest.mark.parametrize("older", [{"FAKE_DRIVER": "535.1"}, {"FAKE_MAJOR": "7"}])
def test_an_older_machine_gets_cuda_12_and_doctor_checks_the_match(nvidia, older):
    health = ("--config", "health")
    assert "13.0 fits the driver" in nvidia.bench("doctor", *health).out
    nvidia.env.update(older)
    assert nvidia.json("list", *health)["benchmarks"]["burn"]["install_variant"] == "cuda12"
    assert (
        nvidia.json("list")["benchmarks"]["a"]["install_variant"] == "cuda"
    )  # it has no such pins
    assert "12.8 fits the driver" in nvidia.bench("doctor", *health).out
    forced = nvidia.bench("doctor", *health, "--variant", "cuda", expect=1)
    assert "--variant cuda12" in forced.out


def test_docker_joins_the_groups_that_own_amd_gpus():
    own = {
        "image": "i",
        "binds": [],
        "cwd": "/",
        "env": {},
        "path_prefix": None,
        "name": "n",
        "inherited": {},
    }
    call = ContainerCall(runtime="docker", arch="rocm", groups=[109], **own)
    assert {"--group-add=video", "--group-add=109"} <= set(call.wrap(["true"]).argv)


@pytest.mark.slow
def test_the_checks_for_real_gpus_can_pass_and_fail(nvidia, monkeypatch):
    def nvidia_smi_says(watts):
        rows = f"while echo '{watts}, 90, 80896, 40'; do sleep 0.2; done"
        facts = "echo 'Fake GPU, 580.1, 9.0, 81920'"
        smi = nvidia.write("nvidia-smi", f'#!/bin/sh\nif [ "$5" ]; then {rows}; else {facts}; fi')
        smi.chmod(0o755)
        bench = checks.Bench(nvidia.root / str(watts), "0", time.time() + 300)
        bench.env = nvidia.env | {"VIRTUAL_ENV": sys.prefix}
        checks.samples_as_nvidia_smi_does(bench, figures := {}, "GPU-ccc0")
        return figures["ours_and_nvidia_smi"]

    monkeypatch.setenv("PATH", f"{nvidia.root}:{os.environ['PATH']}")
    assert nvidia_smi_says(210)["power"] == [200, 210]
    checks.is_as_nvidia_smi_says(nvidia.json("run", "--device", "0")["machine"])
    with pytest.raises(AssertionError, match="power: 200, and nvidia-smi says 300"):
        nvidia_smi_says(300)
