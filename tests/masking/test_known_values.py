"""A value that a variable held, or that a rule has found once, is masked wherever it appears."""

import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import stored_bytes

import afterlog
from afterlog.storage.masking import known
from afterlog.storage.masking.known import KnownValues

PW = "plum" + "-Orch@rd41"
READ, SAID = f"DB_PASSWORD={PW}", f"Try it with ({PW}) again."


def test_later_in_the_run_and_elsewhere_in_the_record_but_not_in_another_run(store):
    with afterlog.span("run"):
        afterlog.span("read", before=SAID, output=READ).end()
        afterlog.span("reply", text=SAID).end()
    _, read, reply = store.trace().spans
    assert read.data["before"] == reply.data["text"] == "Try it with ([masked: secret]) again."
    afterlog.span("another run", text=SAID).end()
    assert store.trace().root.data["text"] == SAID


def test_a_weak_password_does_not_blot_out_the_word(store):
    with afterlog.span("run"):
        afterlog.span("read", output="POSTGRES_PASSWORD=postgres").end()
        afterlog.span("reply", text="Start postgres.").end()
    assert [span.data for span in store.trace().spans[1:]] == [
        {"output": "POSTGRES_PASSWORD=[masked: secret]"},
        {"text": "Start postgres."},
    ]


def test_in_another_process_of_the_run(cli, store_path, monkeypatch):
    monkeypatch.setenv("AFTERLOG_RUN", "nightly")
    for text in (READ, SAID):
        cli("emit", "seen", f"text={text}")
    assert stored_bytes(store_path).count(b"[masked: secret]") == 2
    assert b"Orch" not in stored_bytes(store_path)


def test_in_a_later_hook(cli, store_path):
    session = {"session_id": "s1", "cwd": str(Path.cwd()), "tool_name": "Bash"}
    for number, text in enumerate((READ, SAID)):
        call = {"tool_use_id": f"call_{number}", "tool_input": {"command": text}}
        cli("hook", "claude", input=json.dumps(session | call | {"hook_event_name": "PreToolUse"}))
    assert b"Try it with" in stored_bytes(store_path) and b"Orch" not in stored_bytes(store_path)


def test_in_a_later_import(cli, store_path):
    for number, text in enumerate((READ, SAID)):
        row = {"type": "user", "uuid": f"u{number}", "sessionId": "s", "cwd": str(Path.cwd())}
        row |= {"timestamp": f"2026-12-01T12:0{number}:00Z", "message": {"content": text}}
        with open("s.jsonl", "a") as file:
            print(json.dumps(row), file=file)
        cli("import", "s.jsonl")
    assert b"Try it with" in stored_bytes(store_path) and b"Orch" not in stored_bytes(store_path)


def test_a_copy_of_the_store_gives_no_way_to_test_a_guess(cli, store_path, tmp_path, monkeypatch):
    monkeypatch.setenv("AFTERLOG_RUN", "nightly")
    cli("emit", "seen", f"text={READ}")
    copy = shutil.copytree(store_path, tmp_path / "copy")
    monkeypatch.setenv("HOME", str(tmp_path / "another home"))
    cli("--store", copy, "emit", "seen", f"text={SAID}")
    assert PW.encode() in stored_bytes(copy)


@pytest.mark.parametrize("value", [PW, [PW], "x" * 2000 + f" {PW}"], ids=["text", "list", "long"])
@pytest.mark.parametrize("change", ["overwritten", "in the place of another"])
def test_a_variable_is_secret_from_the_moment_it_is_set(store_path, monkeypatch, value, change):
    name, secret = f"{os.urandom(4).hex().upper()}_TOKEN", os.urandom(8).hex()
    monkeypatch.setenv(name if change == "overwritten" else "OTHER", "none")
    with afterlog.span("run"):
        monkeypatch.delenv("OTHER", raising=False)
        monkeypatch.setenv(name, secret)
        afterlog.event("connected", seen=json.loads(json.dumps(value).replace(PW, secret)))
    stored = stored_bytes(store_path)
    assert secret.encode() not in stored and f"[masked: {name}]".encode() in stored


def test_a_new_token_for_each_request_costs_the_same_however_many_came_before(
    store_path, monkeypatch
):
    compiled, compile_group = [], known._group
    monkeypatch.setattr(
        known, "_group", lambda new: compiled.append(len(new)) or compile_group(new)
    )
    tokens = [os.urandom(16).hex() for _ in range(512)]
    recorder = afterlog.Recorder()
    for token in tokens:
        monkeypatch.setenv("REQUEST_TOKEN", token)
        recorder.span("request", first=tokens[0], own=token).end()
    assert sum(compiled) < 10 * len(tokens)  # compiling them all each time would be 256 times
    stored = stored_bytes(store_path).decode()
    assert not any(token in stored for token in tokens)


@given(st.lists(st.text('ab\\"\né', min_size=1, max_size=40).filter(str.strip), max_size=12))
def test_each_value_is_found_in_text_and_in_its_json(values):
    secrets = KnownValues()
    for value in values:
        secrets.add({value: "name"})
    for value in map(str.strip, values):
        assert (1, 1 + len(value.encode())) in [m[:2] for m in secrets.find(f"<{value}>".encode())]
        assert secrets.occur_in(json.dumps([value], ensure_ascii=False).encode())
        assert secrets.find(json.dumps(value).encode())


def test_memory_is_bounded_and_a_variable_that_is_still_set_stays_secret(store, monkeypatch):
    monkeypatch.setattr(known, "MOST_VALUES", 8)
    Path("afterlog.toml").write_text("[mask]\nkeys = ['for a masker of its own']")
    monkeypatch.setenv("LASTING_TOKEN", lasting := os.urandom(16).hex())
    with afterlog.span("run") as run:
        for number in range(100):
            monkeypatch.setenv("REQUEST_TOKEN", os.urandom(16).hex())
            run.set(**{f"seen{number}": lasting})
    assert set(store.trace().root.data.values()) == {"[masked: LASTING_TOKEN]"}
    secrets = KnownValues()
    for number in range(100):
        secrets.add({f"value {number}": "name"})
    assert 8 <= sum(len(group.values) for group in secrets.groups) < 24
