"""A simulated fleet: no machine here has a thousand nodes, so Slurm's tools are scripts."""

import json

import pytest

NODES, GPUS = 1000, 8


@pytest.mark.slow
def test_a_thousand_nodes_of_eight_gpus(project):
    tools = {
        "sinfo": f"seq -f 'n%g|idle|gpu:a100:{GPUS}(S:0-1)|main*' {NODES}",
        "sbatch": 'for word; do case $word in --nodelist=n*) echo "${word#--nodelist=n}";; esac; done',
        "squeue": f"seq -f '%g|PENDING|Priority' {NODES}",
    }
    for tool, script in tools.items():
        project.write(f"bin/{tool}", f"#!/bin/sh\necho {tool} $1 >> calls\n{script}\n").chmod(0o755)
    project.env["PATH"] = f"{project.root / 'bin'}:{project.env['PATH']}"
    project.add("a", plan={"method": "per_gpu"})
    project.bench("run", "--run", "r", "--on", "slurm", "--each-node", "--detach")
    assert "1000 pending (Priority)" in project.bench("status").out
    calls = (project.root / "calls").read_text().split()
    probes = calls.count("--test-only")
    assert (calls.count("sbatch") - probes, calls.count("squeue")) == (NODES, 1)
    assert probes <= 2  # nodes of one kind share the answer

    # One node's part runs for real; the others are copies of what it wrote.
    project.env.update(
        SLURM_JOB_GPUS="all", CUDA_VISIBLE_DEVICES="0,1,2,3,4,5,6,7", SLURMD_NODENAME="n1"
    )
    project.bench("part", project.file(""), "a0-n1")
    part = project.file("slurm/a0-n1.json").read_text()
    events = [project.file(f"a.n1.{gpu}.data").read_text() for gpu in range(GPUS)]
    for node in range(2, NODES + 1):
        project.file(f"slurm/a0-n{node}.json").write_text(
            part.replace('"n1"', f'"n{node}"').replace(".n1.", f".n{node}.")
        )
        for gpu, text in enumerate(events):
            rate = 80 if node == 17 or (node, gpu) == (900, 3) else 100 + (node * 7 + gpu) % 3
            project.file(f"a.n{node}.{gpu}.data").write_text(
                text.replace('"rate": 100.0', f'"rate": {rate}')
            )
    result = project.json("report")["benchmarks"]["a"]
    assert (result["status"], result["jobs"]) == ("ok", NODES * GPUS)
    assert [laggard["name"] for laggard in result["lagging"]] == ["node n17", "node n900 GPU 3"]
    assert json.loads(project.file("manifest.json").read_text())["state"] == "complete"
