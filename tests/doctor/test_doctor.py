def findings(project, expect=0):
    checks = project.json("doctor", expect=expect)["checks"]
    return {check["check"]: check for check in checks}


def test_it_reports_stale_pins_and_environments_and_changes_nothing(project):
    project.add("a", files={"requirements.in": "numpy>=2", "requirements.cpu.txt": "numpy==1.0"})
    found = findings(project)
    assert (found["suite"]["status"], found["base"]["status"]) == ("ok", "ok")
    assert "does not satisfy numpy>=2" in found["pins of a"]["detail"]
    assert "not installed" in found["environment a"]["detail"]
    assert not project.base.exists()


def test_a_bad_suite_or_base_is_an_error_and_the_rest_is_still_checked(project):
    project.write("suite.yaml", "a: {definition: ., agrv: []}")
    project.env["BENCHBASE_BASE"] = str(project.config / "base")
    found = findings(project, expect=2)
    assert "suite.yaml:1" in found["suite"]["detail"]
    assert found["base"]["status"] == "error" and found["devices"]["status"] == "ok"


def test_a_missing_program_is_an_error(project):
    project.set("a", command=["no-such-program"])
    assert findings(project, expect=1)["tool no-such-program"]["status"] == "error"
