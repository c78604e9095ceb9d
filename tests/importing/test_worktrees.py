"""A repository and its worktrees are one project."""

import json
import shutil
import subprocess

import pytest

from afterlog.config.projects import project_root, project_scope
from afterlog.config.settings import Settings


def git(folder, *arguments):
    identity = ("-c", "user.name=a", "-c", "user.email=a@example.com")
    subprocess.run(["git", *identity, *map(str, arguments)], cwd=folder, check=True)


def repository(folder):
    folder.mkdir(parents=True)
    git(folder, "init", "-q", "-b", "main")
    git(folder, "commit", "-q", "--allow-empty", "-m", "Start")
    return folder


def worktree(main, folder, branch="fix/login"):
    git(main, "worktree", "add", "-q", "-b", branch, folder)
    return folder


@pytest.fixture
def shop(tmp_path):
    return repository(tmp_path / "code" / "shop")


@pytest.mark.parametrize(
    "place", ["shop/wt/a", "shop.worktrees/a", "shop-2", "login", ".worktrees/shop/a", "wt/shop/x"]
)
def test_a_worktree_is_in_its_project_while_it_exists_and_afterwards(shop, place):
    folder = worktree(shop, shop.parent / place)
    (folder / "src").mkdir()
    assert Settings.load(cwd=folder / "src").scope == Settings.load(cwd=shop).scope
    shutil.rmtree(folder)
    assert project_root(str(folder / "src"), "fix/login") == str(shop)
    git(shop, "worktree", "prune")
    assert project_root(str(folder / "src"), "fix/login") == str(shop)


@pytest.mark.parametrize(
    ("folder", "branch", "root"),
    [
        ("/srv/shop/.worktrees/ann/fix/src", None, "/srv/shop"),
        ("/srv/shop/.claude/worktrees/gone", None, "/srv/shop"),
        ("/srv/shop__worktrees/a/.x/y", None, "/srv/shop"),
        ("/srv/my-shop-worktrees/a", None, "/srv/my-shop"),
        ("/srv/shop.fix-login", "fix/login", "/srv/shop"),
        ("C:\\code\\shop\\.worktrees\\1", None, "C:\\code\\shop"),
        ("/Users/a/.codex/worktrees/1f2e/shop", None, "/Users/a/.codex/worktrees/shop"),
        ("/home/a/.cursor/worktrees/shop/xyz", None, "/home/a/.cursor/worktrees/shop"),
        ("/home/a/.worktrees/shop", None, None),
        ("/srv/git-worktrees/shop", None, None),
        ("/srv/shop-admin", "fix/login", None),
        ("/srv/shop-main", "main", None),
    ],
)
def test_a_worktree_of_another_machine_is_known_by_its_path(folder, branch, root):
    assert project_root(folder, branch) == (root or folder)


def test_other_projects_stay_apart(shop):
    inner = repository(shop / ".worktrees" / "library")
    (module := shop / "vendor").mkdir()
    (module / ".git").write_text("gitdir: ../.git/modules/vendor\n")
    deleted = shop.with_name("shop-admin")
    for folder in (inner, module, deleted, shop.parent / ".worktrees" / "other"):
        for branch in ("main", "new-theme"):
            assert project_root(str(folder), branch) == str(folder)


def test_a_deleted_worktree_of_a_tool_joins_the_project_of_those_that_remain(shop, tmp_path):
    worktree(shop, tmp_path / ".codex/worktrees/1f2e/shop")
    assert project_root(str(tmp_path / ".codex/worktrees/77aa/shop")) == str(shop)


def test_the_worktrees_of_a_bare_repository_are_one_project(shop):
    git(shop.parent, "clone", "-q", "--bare", shop, "bare/.bare")
    bare = shop.parent / "bare"
    folders = [worktree(bare / ".bare", bare / name, name) for name in "ab"]
    assert {project_root(str(folder)) for folder in folders} == {str(bare)}


def test_a_worktree_has_the_store_and_settings_of_its_project(shop):
    folder = worktree(shop, shop.with_name("beside"))
    (shop / ".afterlog").mkdir()
    (shop / "afterlog.toml").write_text("[mask]\ncontent = false\n[rules]\na = 'Main'\n")
    settings = Settings.load(cwd=folder, environ={})
    assert (settings.store, settings.table("rules", str)) == (shop / ".afterlog", {"a": "Main"})
    (folder / "afterlog.toml").write_text("[rules]\nb = 'Own'\n")
    settings = Settings.load(cwd=folder, environ={})
    assert (settings.table("rules", str), settings.privacy().content) == ({"b": "Own"}, False)


def test_a_session_of_a_deleted_worktree_is_imported_with_its_projects_masks(shop, store, tmp_path):
    (shop / "afterlog.toml").write_text("[mask.patterns]\nticket = 'TICKET-[0-9]+'\n")
    row = {
        "type": "user",
        "uuid": "u",
        "parentUuid": None,
        "sessionId": "s",
        "version": "2.1.0",
        "cwd": f"{shop}-fix-login",
        "gitBranch": "fix/login",
        "timestamp": "2026-12-30T09:00:00Z",
        "message": {"role": "user", "content": "Mend TICKET-77"},
    }
    (path := tmp_path / "s.jsonl").write_text(json.dumps(row) + "\n")
    store.import_files(path)
    (run,) = store.runs(scope=project_scope(str(shop)))
    assert run.name.startswith("Mend")
    assert "77" not in run.name
