import json
import os
import shutil
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest
from importing.transcripts import Claude
from removal.leaks import FILLER, SECRET, holders, snapshot, whole_runs, write_unmasked
from support import AFTERLOG, ROOT, python, record, run_id, span, stored_lines, write

import afterlog
from afterlog.model.records import Artifact, Finding
from afterlog.storage.masking.masker import Masker

KEY = "ghp_" + "Zx9Qw8Er7Ty6Ui5Op4As3Df2Gh1JkLmNbVcX"


def everywhere(secret, run=1):
    chat = [{"role": "user", "content": f"{n} {FILLER[:900]}"} for n in range(3)]
    data = {
        "short": f"use {secret}",
        "cut by the preview": f"{'x' * 145} {secret} {FILLER}",
        "nested": {f"{secret} file": [{"deep": f"{FILLER} {secret}"}]},
        "bytes": b"\xff " + secret.encode(),
        "input": [*chat, {"role": "user", "content": secret}],
    }
    extra = {
        "findings": [Finding("rule", secret)],
        "artifacts": [Artifact(secret, "text", secret)],
    }
    return [
        *span(1, secret, 0, 9, run=run, data=data, error=secret, status="error", **extra),
        *span(2, "next", 1, 2, run=run, parent=1, data={"input": [*data["input"], "more"]}),
        *span(3, "clean", 1, 2, run=run, parent=1, data={"input": [*chat, "other"]}),
        record("log", 3, run, 1, id="e1", summary=secret),
        record("log", 4, None, id="e2", data={"message": secret}),
    ]


@pytest.mark.parametrize(("secret", "options"), [(KEY, ()), (SECRET, ("--stdin",))])
def test_the_secret_leaves_every_file_and_all_else_stays(cli, store, store_path, secret, options):
    write_unmasked(store_path, everywhere(secret), span(1, "other", 0, 1, run=2))
    assert store.search(secret)
    clean = [line for line in stored_lines(store_path) if b'"clean"' in line or b'"other"' in line]
    before, runs = snapshot(store_path), repr(whole_runs(store))
    (plan,) = cli.json("redact", *options, "--dry-run", input=secret)
    assert snapshot(store_path) == before
    done = cli("redact", *options, "--yes", "--json", input=secret)
    assert json.loads(done.stdout) == plan | {"dry_run": False}
    assert (plan["runs"], plan["records"], sum(plan["rules"].values())) == (1, 5, 14)
    assert holders(secret[:10]) == []
    assert set(clean) <= set(stored_lines(store_path))
    marker = f"[masked: {next(iter(plan['rules']))}]"
    assert repr(whole_runs(store)).replace(f"size={len(marker)}", "size=None") == runs.replace(
        secret, marker
    )
    after = snapshot(store_path)
    assert "No record holds" in cli("redact", *options, "--yes", input=secret).stdout
    assert snapshot(store_path) == after


def test_it_asks_first_and_never_echoes_the_secret(cli, store_path):
    write_unmasked(store_path, span(1, KEY, 0, 1), scope=f"app-{KEY}")
    before = snapshot(store_path)
    said = [
        cli("redact", input="", code=2),
        cli("redact", "--stdin", input=f"{SECRET}\ny\n", code=2),
        cli("redact", input="n\n", code=1),
        cli("redact", "--dry-run"),
        cli("redact", "--dry-run", "--json"),
    ]
    assert "--yes" in said[0].stderr and "--yes" in said[1].stderr
    assert snapshot(store_path) == before
    said.append(cli("redact", input="y\n"))
    assert "1 github-token" in said[-1].stdout
    assert not any(KEY[4:14] in one.stdout + one.stderr for one in said)
    assert holders(KEY[4:14]) == []
    cli("redact", input="", code=2)
    assert cli.json("runs")[0]["scope"] == "app-[masked: github-token]"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_line_is_masked_in_each_spelling(cli, store, store_path, encoding):
    odd = 'pä"ss\\w/ord' + " 77"
    spellings = [odd, json.dumps(odd), quote(odd, safe=""), f"x{SECRET}y"]
    write(store_path, span(1, "step", 0, 1, data={"a": spellings, "pin": 4921, "n": 149210}))
    lines = f"{odd}\r\n\r\n  {SECRET} \r\n4921".encode(encoding)
    cli("redact", "--stdin", "--yes", input=lines, text=False)
    marker = "[masked: redacted]"
    masked = [marker, f'"{marker}"', marker, f"x{marker}y"]
    assert store.trace().root.data == {"a": masked, "pin": marker, "n": 149210}


@pytest.mark.parametrize("given", ["", "\n", "long enough\nab\n"])
def test_no_secret_or_a_very_short_one_is_refused(cli, store_path, given):
    write(store_path, span(1, "ab long enough", 0, 1))
    before = snapshot(store_path)
    cli("redact", "--stdin", "--yes", input=given, code=2)
    assert snapshot(store_path) == before


def test_a_secret_that_a_long_name_was_cut_through(store, store_path):
    write(store_path, span(1, f"{'x' * 490} {SECRET} {'y' * 50}", 0, 1))
    store.redact([SECRET])
    assert holders(SECRET[:6]) == []


def test_torn_lines_and_uncited_content_are_removed(store, store_path):
    write(store_path, span(1, "clean", 0, 1))
    events = next(store_path.glob("traces/*/*.ndjson"))
    with events.open("a") as file:
        file.write(f'{{"v":2,"x":"{KEY}"}}\n{{"v":1,"ts":"20","x":"{KEY[:20]}')
    with events.with_suffix(".content").open("a") as file:
        file.write(f'{{"$afterlog":"text","sha256":"{"a" * 64}","value":"{KEY}"}}\n')
    assert store.redact().leftovers == 3
    assert holders(KEY[:12]) == []
    assert b'{"v":2,"x":"[masked: github-token]"}' in stored_lines(store_path)
    assert store.run().name == "clean"


def test_no_later_import_or_request_stores_a_given_text(cli, store, tmp_path):
    session = Claude().user(0, f"log in with {SECRET}")
    store.import_files(path := session.save())
    store.redact([SECRET])
    session.reply(1, "m1", f"I used {SECRET}").save()
    assert store.import_files(path).runs
    assert store.import_files(path.rename("moved.jsonl")).runs
    store.import_files("moved.jsonl", again=True)
    store.receive(json.dumps({"type": "log", "data": {"message": SECRET}}).encode())
    assert store.search("I used [masked: redacted]") and holders(SECRET) == []
    with afterlog.Store(tmp_path / "unrelated") as other:
        other.import_files("moved.jsonl")
        assert other.search(SECRET)


def test_each_run_gets_its_own_projects_masks(store, store_path, tmp_path, monkeypatch):
    settings = {"a": "patterns = { ticket = 'TCK-\\d+' }", "b": "", "c": "content = false"}
    for name in settings:
        (tmp_path / name).mkdir()
        Claude(name, str(tmp_path / name)).user(0, f"TCK-12 of {name}").save(f"{name}.jsonl")
    store.import_files(".")
    write(store_path, span(1, "unknown project", 0, 1, data={"text": "stays"}))
    for name, line in settings.items():
        (tmp_path / name / "afterlog.toml").write_text(f"[mask]\n{line}")
    monkeypatch.chdir(tmp_path / "c")
    with afterlog.Store(store_path) as from_c:
        from_c.redact()
    names = {run.scope: run.name for run in store.runs()}
    assert (names["a"], names["b"]) == ("[masked: ticket] of a", "TCK-12 of b")
    assert holders("12 of c") == []
    assert store.trace(run_id(1)).root.data == {"text": "stays"}


def test_a_projects_broken_settings_stop_it_before_any_change(cli, store, store_path, tmp_path):
    (tmp_path / "a").mkdir()
    store.import_files(Claude(cwd=str(tmp_path / "a")).user(0, SECRET).save())
    (tmp_path / "a/afterlog.toml").write_text("[mask")
    before = snapshot(store_path)
    said = cli("redact", "--stdin", "--yes", input=SECRET, code=2).stderr
    assert "a/afterlog.toml" in said and snapshot(store_path) == before


def test_a_store_of_version_1(store, store_path):
    shutil.copytree(Path(ROOT, "tests/storage/version-1/store"), store_path)
    before = repr(whole_runs(store))
    assert "login" in before
    result = store.redact(["login"])
    assert result.resealed == 1 and store.verify().ok
    assert holders("left over") == holders("login") == []
    assert repr(whole_runs(store)) == before.replace("login", "[masked: redacted]")


def test_a_recognised_value_is_masked_before_after_and_in_other_pairs(store, store_path):
    write_unmasked(store_path, span(1, f"it is {SECRET}", 0, 9), month="2026-10")
    named = span(2, "read", 1, 2, parent=1, data={"output": f"DB_PASSWORD={SECRET}"})
    write_unmasked(store_path, span(3, f"try {SECRET}", 0, 1, parent=1), named, month="2026-11")
    write_unmasked(store_path, span(4, f"was {SECRET}", 3, 4, parent=1))
    before = set(store_path.rglob("*"))
    assert store.redact(dry_run=True).records == 4 and set(store_path.rglob("*")) == before
    assert store.redact().records == 4
    assert holders(SECRET) == []
    later = {"type": "log", "run": run_id(1), "data": {"message": f"still {SECRET}"}}
    subprocess.run(python(f"afterlog.Store().receive({json.dumps(later).encode()!r})"), check=True)
    assert store.search("still") and holders(SECRET) == []


def test_markers_of_any_rule_stay_as_they_are(store, store_path):
    markers = [f"[masked: {rule}]" for rule in ("MY_TOKEN", "redacted", "github-token", "ticket")]
    texts = [form.format(one) for one in markers for form in ("TOKEN={}", '"password": "{}"')]
    data = {"texts": texts, **dict.fromkeys(markers, "plain words"), "api_key": markers[0]}
    write_unmasked(store_path, span(1, "step", 0, 1, data=data))
    assert store.redact().records == store.redact(["redacted", "github"]).records == 0


def test_the_work_on_a_chat_is_in_step_with_its_stored_bytes(store, store_path, monkeypatch):
    chat = [{"role": "user", "content": f"{n} {FILLER[:900]}"} for n in range(120)]
    chat[-2]["content"] = KEY
    calls = (span(n, "chat", n, n, data={"input": chat[:n]}) for n in range(3, 121))
    write_unmasked(store_path, *calls)
    stored, masked, text = sum(map(len, snapshot(store_path).values())), [], Masker.text
    monkeypatch.setattr(
        Masker, "text", lambda self, one: masked.append(len(one)) or text(self, one)
    )
    assert store.redact().records == 2
    assert stored / 2 < sum(masked) < 8 * stored and holders(KEY) == []


def test_a_variables_value_stays_masked_in_an_import_that_lacks_the_variable(cli):
    cli("import", path := Claude().user(0, f"log in with {SECRET}").save())
    said = cli("redact", "--yes", env=os.environ | {"MY_SERVICE_TOKEN": SECRET}).stdout
    assert "MY_SERVICE_TOKEN" in said
    assert "Imported 1 run" in cli("import", path.rename("moved.jsonl")).stdout
    assert holders(SECRET) == []


def test_at_a_terminal_it_asks_for_the_secret_without_showing_it(store, store_path):
    write(store_path, span(1, SECRET, 0, 1))
    ours, theirs = os.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    process = subprocess.Popen([AFTERLOG, "redact", "--stdin"], start_new_session=True, **streams)
    screen = b""
    for prompts, answer in enumerate([SECRET, "", "y"], 1):
        while screen.count(b"all): ") + screen.count(b"[y/N]") < prompts:
            screen += os.read(ours, 4096)
        os.write(ours, f"{answer}\n".encode())
    assert process.wait() == 0
    assert b"Would mask secrets in 1 record" in screen and SECRET.encode() not in screen
    assert store.run().name == "[masked: redacted]"
    os.close(ours)
    os.close(theirs)
