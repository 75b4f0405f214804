"""Version 0.1.0 left the defaults out of a stored plan, which is no change of settings."""

import json


def leave_the_defaults_out(manifest_file):
    manifest = json.loads(manifest_file.read_text())
    entry = manifest["benchmarks"]["a"]["entry"]
    assert entry["plan"] == {"method": "njobs", "rounds": 3, "n": 1, "gpus": True, "numa": False}
    entry["plan"] = {"method": "njobs", "n": 1}
    manifest_file.write_text(json.dumps(manifest))
    return manifest


def test_only_a_real_change_of_the_plan_is_listed(project):
    # Rounds mean nothing to this method, so they were never stored.
    project.set("a", command=["true"], plan={"rounds": 5})
    project.bench("run", "--run", "old")
    leave_the_defaults_out(project.file("manifest.json", "old"))
    project.bench("run", "--run", "same")
    project.bench("run", "--run", "other", "--override", "a.plan.gpus=false")
    assert "plan." not in project.bench("compare", "old", "same", "--format", "json").out
    changed = project.bench("compare", "old", "other", "--format", "json").out
    assert "plan.gpus: True -> False" in changed


def test_such_a_run_resumes(project):
    project.set("a", command=["true"])
    project.bench("run", "--run", "r", "--repeat", 2)
    manifest = leave_the_defaults_out(project.file("manifest.json"))
    manifest["jobs"]["a.1"]["status"] = "pending"
    manifest["state"] = "interrupted"
    project.file("manifest.json").write_text(json.dumps(manifest))
    project.file("a.1.data").unlink()
    result = project.json("run", "--resume", "r")["benchmarks"]["a"]
    assert (result["status"], result["jobs"]) == ("ok", 2)
