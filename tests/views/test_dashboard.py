"""What the site holds, and what it leaves alone."""

import json
import shutil
from urllib.parse import urldefrag

from bs4 import BeautifulSoup
from harness import answer_of, store_run

TOKEN, PASSWORD = "hf_abcdefgh12345678", "sesame-street"


def broken_links(site):
    pages = {p.resolve(): BeautifulSoup(p.read_text(), "html.parser") for p in site.rglob("*.html")}
    links = [(path, a["href"]) for path, page in pages.items() for a in page.find_all("a")]
    assert len(links) > len(pages)
    return [
        (path.name, link)
        for path, link in links
        for file, anchor in [urldefrag(link)]
        if not (page := pages.get((path.parent / file).resolve() if file else path))
        or (anchor and not page.find(id=anchor))
    ]


def test_only_what_changed_is_written_and_a_removed_run_leaves_no_page(project):
    site, words = project.root / "site", ("dashboard", "--output", "site")
    for name in ("first", "Second: #2?", "second: #2?"):
        store_run(project, name, {"a b%2F": [100, 101], "A": [5, None]})
    assert project.json(*words)["written"] == 12 and not broken_links(site)
    assert project.json(*words)["written"] == 1  # the front page
    store_run(project, "third", {"a b%2F": [100, 101]})
    assert project.json(*words)["written"] == 7
    own = project.write("site/pages/run-mine.html", "")
    shutil.rmtree(project.base / "runs" / "first")
    project.write("base/runs/third/manifest.json", "{")
    project.bench(*words)
    own.unlink()
    assert not list(site.rglob("*first*")) and not broken_links(site)
    assert "third/manifest.json is damaged" in (site / "index.html").read_text()
    project.write("www/index.html", "mine")
    assert "not benchbase's" in project.bench("dashboard", "--output", "www", expect=2).err
    assert (project.root / "www" / "index.html").read_text() == "mine"


def test_a_fleet_has_a_grid_and_each_node_a_page(project):
    def rack(run, benchmark, nodes, slow=None):
        places = [(node, device) for node in nodes for device in (0, 1)]
        rates = [50 if place == slow else 100 + n / 10 for n, place in enumerate(places)]
        machines = {node: {"host": node, "cpu": "Test CPU"} for node in nodes}
        own = {"request": {"each_node": True}, "machines": machines}
        store_run(project, run, {benchmark: rates}, places=places, own=own)
        return project.json("dashboard", "--output", "site")["answer"]

    rack("left", "a", ["n1", "n2", "n3"], ("n2", 1))
    rack("right", "a", ["n4", "n5", "n6"])
    assert rack("other", "b", ["n1", "n2", "n3"]) == "6 nodes: 1 bad (n2), 5 good."
    pages = project.root / "site" / "pages"
    assert answer_of(pages / "node-n2.html").startswith("n2 is bad: a on GPU 1: 50.00 items/s")
    assert answer_of(pages / "node-n5.html") == "n5 is good."
    grid = BeautifulSoup((pages / "nodes-left.html").read_text(), "html.parser").select(".grid td")
    assert [cell.text for cell in grid[:4]] == ["n2 bad", "\N{MINUS SIGN}50", "n1 good", "·"]
    assert rack("mended", "a", ["n2"]) == "6 nodes: 6 good."
    assert answer_of(pages / "node-n2.html") == "n2 is good." and not broken_links(pages.parent)


def test_without_a_nightly_a_slowdown_is_still_the_answer(project):
    def answer_after(*levels):
        for level in levels:
            name = f"r{len(list(project.base.glob('runs/*')))}"
            store_run(project, name, {"a": [level, level + 0.1, level - 0.1]})
        return project.json("dashboard")["answer"]

    assert answer_after(100, 100, 100, 100, 50) == "a passed, and a is 50.0% worse than in r3."
    assert answer_after(50, 50, 50).startswith("a passed, and a is 50.0% worse since 2001-09-")


def test_an_alarm_stays_as_it_was_last_seen_until_it_is_accepted(project):
    rules = {
        "v": {"stdout": r"v=(\S+)", "units": "items/s"},
        "p99": {"stdout": r"p=(\S+)", "units": "ms"},
    }
    for name in "ab":
        project.set(name, command=["cat", str(project.write(name, "v=100 p=10"))], metrics=rules)
    folder = project.base / "nightly"

    def night(*words, expect):
        project.bench("nightly", "--repeat", 2, *words, expect=expect)
        assert not broken_links(folder)
        return answer_of(folder / "index.html")

    night(expect=0)
    for p99 in (12, 30):
        project.write("b", f"v=100 p={p99}")
        night(expect=1)
    still = "1 open alarm: b is 200.0% worse in p99."
    assert night("--select", "a", expect=1) == still == answer_of(folder / "history.html")
    said = night("--system", "absent.yaml", expect=2)
    assert said.startswith("The last night could not run") and said.endswith(still)
    night(expect=1)
    assert night("--accept", "--note", "why", expect=0).startswith("No alarm is open")
    assert "<dt>in alarm" not in (folder / "index.html").read_text()


def test_no_secret_of_another_tool_s_run_reaches_the_site(project):
    for run, token in {"old": TOKEN[::-1], "new": TOKEN}.items():
        events = [
            ("config", {"name": "a", "argv": {"--token": token}, "env": {"HF_TOKEN": token}}),
            ("start", {"command": ["x", "--token", token], "time": 1e9 + len(run)}),
            ("line", f"fetching https://me:{PASSWORD}@localhost/x with {token}\n"),
            ("error", {"type": "Denied", "message": f"{token} has expired"}),
            ("end", {"return_code": 1, "time": 2e9}),
        ]
        lines = (json.dumps({"event": kind, "data": data}) + "\n" for kind, data in events)
        project.write(f"base/runs/{run}/a.data", "".join(lines))
    project.bench("dashboard", "--output", "site")
    text = "".join(page.read_text() for page in (project.root / "site").rglob("*.html"))
    assert "fetching https://me:****@localhost/x with ****" in text and "**** has expired" in text
    assert not any(secret in text for secret in (TOKEN, TOKEN[::-1], PASSWORD))


def test_the_pages_that_an_alarm_leads_to_agree_with_it(project):
    rules = {"v": {"stdout": r"v=(\S+)", "units": "items/s"}}
    for name in "ab":
        project.set(name, command=["cat", str(project.write(name, "v=100"))], metrics=rules)
    folder = project.base / "nightly"

    def page(address):
        return BeautifulSoup((folder / urldefrag(address).url).read_text(), "html.parser")

    project.bench("nightly", "--repeat", 2)
    project.write("a", "v=85")
    project.bench("nightly", "--repeat", 2, expect=1)
    assert page("index.html").find("a", string="The second run, whose figures these are")
    (project.root / "b").unlink()
    project.bench("nightly", "--repeat", 2, expect=1)
    failure, regression = page("index.html").select(".notice")
    links = {link.text: link["href"] for link in regression.find_all("a")}
    assert "in a by 15.0%" in page(links["Comparison"]).h1.text
    row = page(links["Report"]).find("td", string="a").parent
    assert "15.0% worse" in row.text and "ok" not in row.text
    assert "No such file" in page(failure.find("a", string="b")["href"]).select_one(".notice").text
    outcomes = [row.find_all("td")[1].text for row in page("pages/runs.html").select("tbody tr")]
    assert outcomes == [
        "a second run of b",
        "alarm: a and b",
        "a second run of a",
        "alarm: a",
        "no alarm",
    ]
