"""bench tune --scope, with real PyTorch and gloo."""

import itertools
import json
import re
import subprocess
import textwrap

import pytest
from benchtune.buckets import best_split, cost_curve, finish_time
from harness import ROOT
from hypothesis import given
from hypothesis import strategies as st

# Its rate says which plans reached it, so that the confirmation does not depend on timing.
MAIN = """
import json, os, benchtune, torch
from giving import give
from torch import nn

class Wasteful(nn.Module):
    "The compiler drops work whose result is not used."
    def forward(self, x):
        for _ in range(300):
            x.detach().sin().exp()
        return x

class Attention(nn.Module):
    def forward(self, x):
        heads = x.flatten(2)[:, None]
        return nn.functional.scaled_dot_product_attention(heads, heads, heads)

torch.manual_seed(0)
model = nn.Sequential(
    nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), Wasteful()),
    *(nn.Conv2d(8, 8, 1) for _ in range(2)), Attention(), nn.Flatten(), nn.Linear(2048, 600),
)
if "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(model)
batch = torch.randn(4, 3, 16, 16)
model = benchtune.tuned(model, batch)
for _ in range(3):
    model(batch).sum().backward()
plans = json.loads(os.environ["BENCHBASE_ENTRY"]).get("tuned", {})
if "gradient" in plans:
    made = model._get_ddp_logging_data()["rebuilt_bucket_sizes"]
    assert json.loads(f"[{made}]") == plans["gradient"]["settings"]["bucket_bytes"]
give(task="train", rate=100 + 50 * len(plans), units="items/s")
if "RANK" in os.environ:
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
"""


@pytest.fixture
def net(standard):
    """A project of its own, in the standard suite's environment."""
    standard.bench("install", "--select", "resnet18")
    venv = standard.base / "venv" / "torch"
    standard.base, standard.current_env = standard.root / "base", True
    standard.env.update(
        VIRTUAL_ENV=str(venv),
        BENCHBASE_BASE=str(standard.base),
        BENCHBASE_CONFIG=str(standard.config),
    )
    standard.add("net", MAIN)
    return standard


def in_torch(net, code):
    python = f"{net.env['VIRTUAL_ENV']}/bin/python"
    env = {**net.env, "PYTHONPATH": str(ROOT / "benchbase" / "guest")}
    env["BENCHBASE_SPOOL"] = str(net.root)
    done = subprocess.run(
        [python, "-B", "-c", textwrap.dedent(code)], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_a_graph_result_is_stored_applied_and_built_on(net):
    net.write("ops.cfg", '{"tune_ops_type": "conv2d, Linear"}')
    net.set("net", aoe={"mode": 1, "work_path": "out"})
    net.env["AOE_MODE"] = "4"
    done = net.bench("tune", "--confirm", "2", "--format", "json")
    graph = net.parsed(done.out)
    assert re.search(r"subgraph 1 of \d, \S+: candidate \d of \d, \S*compile", done.err), done.err
    assert (graph["before"], graph["after"], graph["stored"]) == (100, 150, True)
    assert "compile" in str(graph["search"]["settings"])
    [file] = (net.root / "out").iterdir()
    assert json.loads(file.read_text())["search"]["step"]["before"] > 0
    assert net.results("--tuned")["net"]["value"] == 150
    words = ["--aoe-mode", "2", "--config-file", "ops.cfg", "--confirm", "2", "--budget", "0.001s"]
    operator = net.json("tune", *words)
    assert (operator["builds_on"], operator["before"], operator["stored"]) == (
        ["graph"],
        150,
        False,
    )
    fused = [
        part for part in operator["search"]["parts"] if part["type"].startswith("Fused(Conv2d")
    ]
    assert fused and fused[0]["chosen"]


def test_operators_are_chosen_by_name_or_type_and_measured_once(net):
    words = ["tune", "--scope", "operator", "--confirm", "2"]
    chosen = ["--tune-ops-name", "1,2", "--tune-ops-type", "ScaledDotProductAttention"]
    parts = {part["name"]: part for part in net.json(*words, *chosen)["search"]["parts"]}
    attention = "3.scaled_dot_product_attention"
    assert {name for name, part in parts.items() if part["chosen"]} == {"1", "2", attention}
    assert (
        parts["2"]["measured_as"] == "1"
        and {"as-matmul", "without-onednn"} == parts["1"]["timed"].keys()
    )
    assert parts[attention]["timed"].keys() == {"math-attention", "flash-attention"}
    assert "Did you mean 'Conv2d'" in net.bench(*words, "--tune-ops-type", "Conv", expect=2).err


def test_every_alternative_matches_and_a_wrong_one_is_dropped(net):
    in_torch(
        net,
        """
        import functools, math, torch
        from torch import nn
        from benchtune.choices import apply_choice
        from benchtune.contest import SearchEffort, contest
        from benchtune.operators import alternatives
        from benchtune.steps import call_of
        from benchtune.tracing import Traced

        effort = SearchEffort(False, math.inf)
        image, seen = torch.randn(2, 4, 9, 7, requires_grad=True), set()
        layers = [nn.Conv2d(4, 6, 3, padding=1), nn.Conv2d(4, 6, 1, 2), nn.Conv2d(4, 6, 3, 2, dilation=2)]
        for layer in [*layers, nn.Linear(7, 5), nn.MaxPool2d(2)]:
            for x in (image, image.to(memory_format=torch.channels_last)):
                call = call_of(layer, x, None)
                names = set(alternatives(Traced("", layer, call), ["op_format", "deeper_opat"])) - {"compile"}
                changes = {n: functools.partial(apply_choice, choice=n) for n in names}
                found = contest("layer", layer, call, changes, effort)
                assert not found["dropped"], found
                seen |= found["timed"].keys()
        assert {"winograd", "im2col", "as-matmul", "as-convolution", "transposed-weight"} <= seen

        wrong = {
            "outputs": lambda m: m.bias.data.add_(0.01),
            "gradients": lambda m: m.weight.register_hook(lambda g: g * 1.1),
        }
        found = contest("wrong", layers[0], call_of(layers[0], image, None), wrong, effort)
        assert not found["timed"] and all(f"its {n} differ" in found["dropped"][n] for n in wrong)
        """,
    )


def test_gradients_are_split_between_two_gloo_processes(net):
    assert "torchrun: true" in net.bench("tune", "--scope", "gradient", expect=2).err
    net.set("net", torchrun=True)
    document = net.json("tune", "--aoe-mode", "4", "--confirm", "2")
    search = document["search"]
    total = sum(gradient["bytes"] for gradient in search["gradients"])
    assert not search["dropped"] and search["gradients"][0]["name"].startswith("5.")
    assert all(sum(policy["bucket_bytes"]) == total for policy in search["policies"].values())
    assert search["tail"]["after"] <= search["tail"]["before"]
    assert document["stored"] == bool(search["settings"])


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(1, 1000)), min_size=1, max_size=7))
def test_no_split_ends_sooner_than_the_best(gradients):
    ready, sizes = list(itertools.accumulate(g[0] for g in gradients)), [g[1] for g in gradients]
    cost, last = cost_curve([(1, 0.2), (100, 0.3), (5000, 3)]), len(sizes)
    splits = ([*c, last] for n in range(last) for c in itertools.combinations(range(1, last), n))
    least = min(finish_time(ends, ready, sizes, cost) for ends in splits)
    assert finish_time(best_split(ready, sizes, cost), ready, sizes, cost) == pytest.approx(least)


@pytest.mark.parametrize(
    ("config", "words", "message"),
    [
        ('{\n  "feature": ["op_format"],,\n}', [], "line 2, column 28"),
        ('{"feature": "op_format,deeper"}', [], "Did you mean 'deeper_opat'"),
        ('{"tune_op_name": []}', [], "Did you mean 'tune_ops_name'"),
        ('{"tune_optimization_level": "01"}', [], "with the letter O"),
        ('{"feature": ["op_format"]}', ["--scope", "graph"], "only in mode 2"),
        ("{}", ["--work-path", "c.cfg/inside"], "Cannot write to the work_path"),
        ("{}", ["--aoe-mode", "3"], "must be 1 (graph), 2 (operator) or 4"),
        ("{}", ["--device", "5"], "--device 5"),
    ],
)
def test_bad_settings_are_refused_before_any_work(project, config, words, message):
    project.write("c.cfg", config)
    project.add("a", aoe={"mode": 2, "config_file": "c.cfg"})
    assert message in project.bench("tune", *words, expect=2).err and not project.base.exists()


def test_where_the_mode_and_the_device_come_from(project):
    def planned(*words):
        plan = project.json("tune", "--dry-run", *words)
        return plan["scope"], plan["device"]

    project.add("a")
    project.env.update(AOE_MODE="4", SLURM_JOB_GPUS="0,1,2", CUDA_VISIBLE_DEVICES="0,1,2")
    assert planned() == ("gradient", 0)
    project.set("a", aoe={"aoe_mode": "2"})
    project.env["ASCEND_DEVICE_ID"] = "2"
    assert planned() == ("operator", 2)
    assert planned("--aoe-mode", "1", "--device", "1") == ("graph", 1)


def test_a_benchmark_that_has_not_opted_in_is_told_how(project):
    project.add("a")
    assert (
        "benchtune.tuned(model, batch)" in project.bench("tune", "--scope", "graph", expect=2).err
    )
