"""delegate and review."""

import os
import subprocess
from pathlib import Path

import pytest

from agypool import InvalidInput
from support.environment import program, until


def git(folder, *arguments, stdin=None):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    command = [program("git"), *identity, "-C", folder, *arguments]
    return subprocess.run(command, input=stdin, check=True, capture_output=True).stdout


def snapshot(folder):
    return {it.relative_to(folder): (it.read_bytes(), it.stat().st_nlink) for it in folder.rglob("*") if it.is_file()}


def tree(folder):
    return {name: it[0] for name, it in snapshot(folder).items() if ".git" not in name.parts}


def copy_with(repo, patch, target):
    git(repo.parent, "clone", "--no-hardlinks", repo, target)
    git(target, "apply", stdin=patch)
    return target


@pytest.fixture
def repo(tmp_path):
    """Dirty: one change is staged, one is not, and one file is untracked."""
    (folder := tmp_path / "the repo").mkdir()
    git(folder, "init")
    for name in ("kept.txt", "staged.txt", "edited.txt", "doomed.txt", "moving.txt", "AGENTS.md", "same.txt"):
        (folder / name).write_text(f"{name}\n" * 5)
    git(folder, "add", ".")
    git(folder, "commit", "-m", "First")
    (folder / "staged.txt").write_text("a staged change\n")
    git(folder, "add", "staged.txt")
    (folder / "edited.txt").write_text("an unstaged change\n")
    (folder / "untracked.txt").write_text("new\n")
    os.utime(folder / "same.txt", (1, 1))  # git would like to refresh the index for this
    return folder


def test_twenty_delegations_give_twenty_patches_and_leave_the_repository_as_it_was(fleet, pool, repo, tmp_path):
    pool.limit(16)
    fleet.scenario(
        rules=[
            {"match": f"Task {n}$", "script": [{"do": "write", "path": "kept.txt", "text": f"{n}\n"}]}
            for n in range(20)
        ]
    )
    before = snapshot(repo)
    handles = [pool.delegate(f"Task {number}", repo) for number in range(20)]
    for number, handle in enumerate(handles):
        job = handle.wait()
        assert (job.changed_files, job.left_out) == (["kept.txt"], ["edited.txt", "staged.txt", "untracked.txt"])
        assert (copy_with(repo, job.patch.encode(), tmp_path / str(number)) / "kept.txt").read_text() == f"{number}\n"
    assert snapshot(repo) == before


def test_a_patch_holds_every_kind_of_change_and_outlasts_failure(fleet, pool, repo, tmp_path):
    fleet.script("hang")
    handle = pool.delegate("Rework it", repo)
    clone = Path(until(fleet.launches)[0]["cwd"])
    until(lambda: handle.get().conversation_id)
    # What an agent with a shell might do.
    (clone / "committed ü.txt").write_text("committed\n")
    (clone / ".gitignore").write_text("*.log\n")
    (clone / "forced.log").write_text("wanted\n")
    git(clone, "add", "--force", ".")
    git(clone, "init", "nested")
    (clone / "nested/inner.txt").write_text("inner\n")
    git(clone, "commit", "-m", "By the agent")
    (clone / "doomed.txt").unlink()
    (clone / "moving.txt").rename(clone / "moved.txt")
    (clone / "image.bin").write_bytes(bytes(range(256)))
    (clone / "latin.txt").write_bytes("Grüße\r\n".encode("latin-1"))
    git(clone, "config", "core.fsmonitor", f"touch {tmp_path}/ran")
    git(clone, "config", "filter.trap.clean", f"touch {tmp_path}/ran")
    (clone / ".gitattributes").write_text("* filter=trap\n")
    expected = tree(clone)

    job = until(lambda: (it := handle.cancel()).state.ended and it)
    assert tree(copy_with(repo, job.patch.encode(), tmp_path / "copy")) == expected
    assert {"committed ü.txt", "doomed.txt", "moved.txt", "moving.txt", "image.bin"} < set(job.changed_files)
    assert not (tmp_path / "ran").exists()

    until(lambda: not clone.exists())
    handle.retry()
    assert (handle.wait().state, handle.get().patch) == ("succeeded", job.patch)


def test_a_resume_and_a_follow_up_find_the_same_clone(fleet, pool, repo):
    write = [{"do": "write", "path": name, "text": "x\n"} for name in ("one.txt", "two.txt")]
    fleet.scenario(rules=[{"match": "Second", "script": write[1:]}, {"script": ["timeout", write[0]]}])
    first = pool.delegate("First", repo)
    assert first.wait().changed_files == ["one.txt"]
    assert first.reply("Second", access="edit").wait().changed_files == ["one.txt", "two.txt"]
    assert len({launch["cwd"] for launch in fleet.launches()}) == 1


def test_the_command_prints_a_patch_of_the_given_ref(fleet, pool, repo):
    git(repo, "commit", "-m", "Second")
    fleet.script({"do": "write", "path": "staged.txt", "text": "mine\n"})
    reply = fleet.cli("delegate", "Edit", "--repo", repo, "--ref", "HEAD~1", "--allow", "command(pytest)")
    assert reply.stdout.startswith("diff --git a/staged.txt")
    assert "-staged.txt\n+mine\n" in reply.stdout
    assert "untracked.txt" in reply.stderr
    assert "command(pytest)" in " ".join(fleet.launches()[0]["argv"])


def test_a_bad_repository_is_refused_before_anything_is_queued(bare, repo, tmp_path):
    pool = bare.pool()
    (tmp_path / "plain").mkdir()
    with pytest.raises(InvalidInput, match="not a git repository"):
        pool.delegate("Edit", tmp_path / "plain")
    with pytest.raises(InvalidInput, match="no commit 'nope'"):
        pool.delegate("Edit", repo, ref="nope")
    with pytest.raises(InvalidInput, match="no commit"):
        pool.review(repo, base=f"--output={tmp_path}/written")
    (repo / ".agents").mkdir()
    (repo / ".agents/hooks.json").write_text("{}")
    git(repo, "add", ".agents")
    git(repo, "commit", "-m", "Hooks")
    with pytest.raises(InvalidInput, match="trust_workspace"):
        pool.delegate("Edit", repo)
    assert not (bare.home / "pool").exists()


@pytest.mark.parametrize(
    ("what", "shown", "edited"),
    [
        ({"staged": True}, ["a staged change"], False),
        ({"unstaged": True}, ["an unstaged change"], True),
        ({"base": "HEAD"}, ["a staged change", "an unstaged change"], True),
    ],
)
def test_a_review_reads_its_diff_on_a_copy_without_agy_configuration(fleet, pool, repo, what, shown, edited):
    finding = {"file": "staged.txt", "line": 1, "severity": "high", "text": "Wrong."}
    fleet.script("hang", {"do": "answer", "data": {"findings": [finding]}})
    before = snapshot(repo)
    handle = pool.review(repo, **what)
    (launch,) = until(fleet.launches)
    copy = tree(Path(launch["cwd"]))
    assert [it for it in ("a staged change", "an unstaged change") if f"+{it}" in launch["prompt"]] == shown
    assert (copy[Path("edited.txt")] == b"an unstaged change\n", Path("AGENTS.md") in copy) == (edited, False)
    assert "write_file(*)" in " ".join(launch["argv"])
    until(lambda: handle.cancel().state.ended)
    handle.retry()
    assert (handle.wait().data, snapshot(repo)) == ({"findings": [finding]}, before)


def test_an_empty_diff_makes_no_launch_and_a_huge_one_goes_as_a_file(fleet, pool, repo):
    git(repo, "commit", "-am", "All")
    assert fleet.cli("review", "--repo", repo, "--staged").stdout == "no_changes\n"
    assert not fleet.launches()

    (repo / "kept.txt").write_text("a long line of text\n" * 20_000)
    job = pool.review(repo, unstaged=True).wait()
    assert (job.state, "/changes.diff.part-002.txt" in fleet.launches()[0]["prompt"]) == ("succeeded", True)


def test_reading_a_repository_runs_none_of_its_programs(fleet, repo, tmp_path):
    for name in ("filter.trap.clean", "diff.trap.textconv", "diff.external", "core.fsmonitor"):
        git(repo, "config", name, f"touch {tmp_path}/ran; cat")
    (repo / ".gitattributes").write_text("* filter=trap diff=trap\n")
    fleet.pool().review(repo, unstaged=True)
    fleet.pool().delegate("Edit", repo)
    assert not (tmp_path / "ran").exists()


def test_a_keyed_delegate_is_the_same_job_after_head_has_moved(fleet, repo):
    pool = fleet.pool()
    first = pool.delegate("Fix it", repo, key="fix")
    git(repo, "commit", "-m", "Second")
    assert pool.delegate("Fix it", repo, key="fix").id == first.id
    for prompt, ref in (("Fix that", None), ("Fix it", "HEAD")):
        with pytest.raises(InvalidInput, match="belongs to another job"):
            pool.delegate(prompt, repo, key="fix", ref=ref and git(repo, "rev-parse", ref).decode().strip())


def test_a_reply_to_a_delegate_goes_on_editing_and_one_that_only_reads_keeps_the_patch(fleet, pool, repo):
    writes = {name: [{"do": "write", "path": f"{name}.txt", "text": name}] for name in ("one", "two")}
    fleet.scenario(rules=[{"match": f"^Write {name}", "script": script} for name, script in writes.items()])
    second = pool.delegate("Write one", repo).reply("Write two")
    assert second.wait(60).raise_for_error().changed_files == ["one.txt", "two.txt"]
    third = second.reply("Explain", access="read")
    assert third.wait(60).raise_for_error().changed_files == ["one.txt", "two.txt"]
    assert third.patch() == second.patch()
