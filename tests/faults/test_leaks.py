"""Keys and private words, planted in every place where text can enter."""

import json
import os
import re
from pathlib import Path

import pytest
from fake_keys import Planter
from places import PLACES, found_in, written
from support import span, write

import afterlog
from afterlog.config.settings import Privacy
from afterlog.storage.masking.masker import Masker

LABELS = re.compile(
    "|(field |artifact |run_|tool_|arm_)?name|kind|(event_)?type|source|scope|model|rule|agent|cwd"
    "|stage|run|by|wait|git|call|id|span|parent|key|tool|event|cmd|verb|film|action(_chosen)?|guard"
    "|code|evaluator|(from|to)_state|(running_)?task_id|verdict|gate|outcome|nextAction|turn_id"
    "|(snapshot|task|session)Id|stringValue|session(_id)?"
    "|directory|provider(ID)?|modelID|finish|stop(_r|R)eason|branch|gitBranch|headCommit|uuid"
    "|(tool|agent)Name|(function|subagent)_name|toolCallId"
)
"""The slots that name things. The empty one stands for the names of JSON fields."""


@pytest.mark.parametrize("place", PLACES)
def test_no_file_holds_a_key(place, tmp_path):
    PLACES[place](planter := Planter(place))
    stored = written(tmp_path)
    assert b"[masked: " in stored
    assert [planter.slots[key] for key in found_in(stored, planter.slots)] == []


@pytest.mark.parametrize("place", PLACES)
def test_with_content_off_only_labels_are_stored(place, tmp_path, monkeypatch):
    slots = {}

    def fresh(slot):
        slots[word := f"zq{os.urandom(8).hex()}"] = slot
        return word

    monkeypatch.setenv("AFTERLOG_CONTENT", "0")
    PLACES[place](fresh)
    stored = written(tmp_path)
    assert b'"ts":' in stored
    kept = {slots[word] for word in found_in(stored, slots)}
    assert [slot for slot in kept if not LABELS.fullmatch(slot)] == []


def test_a_key_with_slashes_in_a_folders_path_names_no_scope(tmp_path, monkeypatch):
    pieces = ["h7Tq9zLp2wXk4Rv8", "Mn3Bc6Df1Gh5Jk0Ls"]
    (folder := Path.cwd() / ("whsec" + "_" + "/".join(pieces))).mkdir(parents=True)
    with monkeypatch.context() as inside:
        inside.chdir(folder)
        afterlog.Recorder().span("step").end()
        row = {"type": "user", "uuid": "u", "sessionId": "s", "cwd": str(folder)}
        row |= {"timestamp": "2026-12-01T12:00:00Z", "message": {"role": "user", "content": "Go"}}
        Path("s.jsonl").write_text(json.dumps(row) + "\n")
        with afterlog.Store() as store:
            store.import_files(Path("s.jsonl"))
            assert [run.scope for run in store.runs()] == ["[masked: folder]"] * 2
    assert not found_in(written(tmp_path), pieces)


def test_with_content_off_a_labels_name_lets_no_content_through(store, monkeypatch):
    monkeypatch.setenv("AFTERLOG_CONTENT", "0")
    afterlog.span("step", agent={"prompt": "private"}, stage="a\nb", model="gpt-5").end()
    assert store.trace().root.data == {
        "agent": "[not stored]",
        "stage": "[not stored]",
        "model": "gpt-5",
    }


def test_a_broad_pattern_of_the_users_leaves_records_readable(store):
    Path("afterlog.toml").write_text("[mask.patterns]\nhost = '\\w+\\.\\w+'\nword = 'tool|\\d'")
    with afterlog.span("run"):
        afterlog.span("ping db.internal", kind="tool").end()
    step = store.trace().spans[1]
    assert (step.name, step.kind, step.status) == ("ping [masked: host]", "tool", "ok")


def test_calls_whose_ids_look_like_keys_stay_apart(store, store_path):
    calls = ["sk-" + f"h7Tq9zLp2wXk4Rv8Mn3{n}" for n in range(2)]
    write(store_path, *(span(n + 1, "chat", n, n, call=call) for n, call in enumerate(calls)))
    stored = {one["call"] for one in store.events(types=["span.start"])}
    assert len(stored) == 2 and stored.isdisjoint(calls)


@pytest.mark.parametrize(
    "text",
    [
        "mysql -u root -p{} shop",
        "sshpass -p {} ssh box",
        "docker login -u me -p {}",
        "redis-cli -h box -a {}",
        "machine box login me password {}",
        "<password>{}</password>",
        "Server=box;Pwd={};",
        "https://{}@example.com/a.git",
        "aws configure set aws_secret_access_key {}",
        "SECRET_KEY_BASE={}",
        "DB_PASSWORD=a&b(;{}",
        "- name: API_KEY\n  value: {}",
        "ENV API_KEY {}",
        "CREATE USER me WITH PASSWORD '{}';",
        "[(b'x-api-key', b'{}')]",
        "Your API key is {}",
        "\x1b[34mpassword\x1b[0m: \x1b[32m{}\x1b[0m",
        '{{"name":"API_KEY","value":"{}"}}',
        "next=%2Flogin%3Fpassword%3D{}",
        "const apiKey: string = '{}'",
        'Set-Cookie: app.sid="{}"; Path=/',
    ],
)
def test_a_secret_is_known_by_the_words_before_it(store, text):
    secret = "h7Tq9zLp" + "2wXk4Rv8"
    afterlog.span("step", text=text.format(secret)).end()
    stored = store.trace().root.data["text"]
    assert secret not in stored and "[masked: " in stored


@pytest.mark.parametrize(
    "text",
    [
        "def call(auth: HTTPAuth | None, credentials: OpenAIChatGPTCredentials): ...",
        "CLIENT_AUTH = '1.3.6.1.5.5.7.3.2'",
        "API_KEY_ID=h7Tq9zLp2wXk4Rv8 password_hash: 5f4dcc3b5aa765d61d8327deb882cf99",
        "mysql -u root -p shop && docker login --password-stdin",
        "DB_PASSWORD=$(cat secret.txt) ssh://git@example.com/a.git",
        "proto://user:password@host and https://REDACTED:REDACTED@example.com",
        "{'Cookie': 'http.cookies', 'PullToken': 'https://example.com/issues'}",
        "api_key = 'api-key-not-set'; X_API_KEY = 'x-api-key'; client_secret='my-client-secret'",
        "def sign(private_key: Ed25519PrivateKey): mount(credentials=s3_credentials or None)",
        "BAD_TOKEN = /^Unexpected token/, cookies = this.#list.cookies; $auth = X11::Auth->new",
        "sk-ecdsa-sha2-nistp256@openssh.com npm_package_config_node_gyp_OPTION_NAME",
        '{"password": "string?"} perldoc -u Some::Modulename',
    ],
)
def test_what_only_stands_near_such_words_is_unchanged(text):
    assert Masker(Privacy()).text(text) == text
