import json
import re
import runpy
from pathlib import Path
from shutil import which

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"


def test_the_readme_links_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(re.findall(r"docs/[\w-]+\.md", PAGES[0].read_text()))


def test_the_pages_that_messages_name_exist():
    sources = [path.read_text("utf-8") for name in ("mot_cli", "plugins") for path in (ROOT / name).rglob("*.py")]
    named = set(re.findall(r"[Ss]ee (docs/[\w-]+\.md)", "".join(sources)))
    assert named and named <= {f"docs/{page.name}" for page in PAGES[1:]}


def test_the_command_reference_is_current():
    script = runpy.run_path(ROOT / "docs/write_commands.py")
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run python docs/write_commands.py"


@pytest.fixture
def results():
    return runpy.run_path(ROOT / "benchmarks/results.py")


def test_the_results_page_has_each_benchmarks_section_and_no_other_table(results):
    page = results["PAGE"].read_text("utf-8")
    assert sorted(re.findall(r"<!-- (?!end)(\S+) -->", page)) == sorted(results["SECTIONS"])
    for name, section in results["SECTIONS"].items():
        assert (ROOT / "benchmarks" / section.command.split()[0]).exists()
        page = results["replace"](page, name, "")
    assert "|" not in page


def test_a_benchmark_that_misses_its_target_renews_only_its_section(results, tmp_path):
    printed = "| a |\n|---|\n| 1 |\nprogress\n| long |\n| 2 |\n\n| long |\n| --- |\n| 3 |\nFAIL: too slow"
    (tmp_path / "slow.py").write_text(f"print({printed!r}); exit(1)")
    text = results["measure"](results["Section"](str(tmp_path / "slow.py"), 1, leave_out="long"), None)
    assert re.fullmatch(
        r"\| a \|\n\|---\|\n\| 1 \|\n\| 2 \|\n\nMissed.*too slow.\n\n\*Measured with .* cores of .*", text
    )
    page = "<!-- one -->\n{}\n<!-- end -->\nwords\n<!-- two -->\nkept\n<!-- end -->\n"
    assert results["replace"](page.format("old"), "one", text) == page.format(text)


@pytest.mark.parametrize("ending", ["exit('no model')", "print('FAIL'); raise ValueError('no model')"])
def test_a_benchmark_that_breaks_halfway_gives_no_figures(results, tmp_path, ending):
    (tmp_path / "broken.py").write_text(f"print('| a |\\n|---|\\n| 1 |'); {ending}")
    with pytest.raises(results["BenchmarkFailed"], match="no model"):
        results["measure"](results["Section"](str(tmp_path / "broken.py"), 1), None)


def test_the_readmes_quick_start_runs_and_contacts_no_network(shell, monkeypatch):
    """As written, but for the install, which .ci/installs checks, and with a short training."""
    monkeypatch.setenv("MOT_DISTILL_EFFORT", "0.03")
    monkeypatch.setenv("MOT_DATA_FRAMES", "1:40")
    monkeypatch.setenv("MOT_MAX_DROP", "0.3")
    first_block = re.search(r"```sh\n(.*?)```", PAGES[0].read_text(), re.DOTALL)[1]
    Path("start.sh").write_text("mot doctor >&2\n" + re.sub(r"(?m)^pip install.*", "", first_block))
    watch = "strace --follow-forks --seccomp-bpf -e trace=connect,sendto,sendmsg -o calls" if which("strace") else ""
    done = shell(f"{watch} sh -e start.sh")
    assert done.returncode == 0, done.stderr
    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert records[0]["metrics"]["HOTA"] > 50
    assert records[-1]["selftest"]["passed"]
    assert {"seen.mp4", "counts.csv", "report.html", "bundle"} <= {path.name for path in Path("first").iterdir()}
    if not watch:
        pytest.skip("it ran, but strace is not installed to watch its sockets")
    assert not re.findall(r".*AF_INET.*", Path("calls").read_text())


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("mot tr", "track"),
        ("mot track --tra", "--tracker"),
        ("mot track --tracker by", "bytetrack"),
        ("mot track --tracker ocsort --min-s", "--min-score"),
        ("mot deploy --target j", "jetson"),
        ("mot bind --binder te", "tether"),
        ("mot prune --criterion f", "fpgm"),
        ("mot cache g", "gc"),
    ],
)
def test_shell_completion(shell, typed, offered):
    done = shell(f"_MOT_COMPLETE=bash_complete COMP_WORDS='{typed}' COMP_CWORD={typed.count(' ')} mot")
    assert f"plain,{offered}" in done.stdout.split()


@pytest.mark.parametrize("typed", ["mot track ", "mot track --model ", "mot prune --data ", "mot eval --gt "])
def test_completion_offers_files(shell, typed):
    done = shell(f"_MOT_COMPLETE=bash_complete COMP_WORDS='{typed}' COMP_CWORD={typed.count(' ')} mot")
    assert done.stdout.startswith("file,")
