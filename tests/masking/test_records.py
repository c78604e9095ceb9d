import base64
import dataclasses
import json
import random
import stat
import subprocess

import pytest
from fake_keys import SURROUNDINGS, generated_keys, leaked
from support import stored_bytes

import afterlog
from afterlog.config.settings import Privacy
from afterlog.storage.masking.masker import Masker

KEY = "sk-" + "ant-api03-" + "Zq7Lm2Xv9Rt4Kp8Wn3Yb6Hd1Fs5Gj0Ac"
BODY = KEY[13:]


@pytest.fixture
def mask():
    return Masker(Privacy()).text


def test_every_providers_key_is_masked_in_every_surrounding(mask):
    missed = {
        (provider, around[:20])
        for seed in range(10)
        for provider, (prefix, body) in generated_keys(seed).items()
        for around in SURROUNDINGS
        if leaked(body, mask(around.format(prefix + body)).encode())
    }
    assert not missed


def test_a_key_is_in_no_file_whichever_way_it_came_in(store, store_path, monkeypatch):
    @dataclasses.dataclass
    class Config:
        endpoint: str

    class Client:
        def __repr__(self):
            return f"Client({KEY!r})"

    monkeypatch.setenv("AFTERLOG_AGENT", KEY)
    recorder = afterlog.Recorder(scope=KEY)
    with pytest.raises(OSError), recorder.span(KEY, config=Config(KEY), client=Client()) as span:
        span.set(**{KEY: 1}, nested=[{"deep": (KEY,)}], raw=KEY.encode(), source=KEY)
        span.event(KEY, summary=KEY, text="x" * 5000 + KEY)
        span.findings([KEY, {"rule": "r", "message": KEY}])
        for content in (KEY, KEY.encode(), {"k": KEY}, b"\xff\x00" + KEY.encode()):
            span.artifact(KEY, content)
        raise OSError(f"GET https://example.com/v1?key={KEY} failed")
    assert store.trace(content=True).root.status == "error"
    stored = stored_bytes(store_path) + repr(list(store_path.rglob("*"))).encode()
    assert not leaked(BODY, stored)
    assert store.trace(content=True).root.data["raw"] == b"[masked: anthropic-key]"
    assert base64.b64encode(KEY.encode())[:40] not in stored


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("postgres://app:{}@db:5432/x", "postgres://app:[masked: url-password]@db:5432/x"),
        ("DB_PASSWORD={} ./run", "DB_PASSWORD=[masked: secret] ./run"),
        ("deploy --token {} --fast", "deploy --token [masked: secret] --fast"),
        ("deploy --api-key={}", "deploy --api-key=[masked: secret]"),
        ("Settings(api_key='{}', retries=2)", "Settings(api_key='[masked: secret]', retries=2)"),
        ('{{"clientSecret": "{}"}}', '{"clientSecret": "[masked: secret]"}'),
        ('"{{\\"token\\":\\"{}\\"}}"', '"{\\"token\\":\\"[masked: secret]\\"}"'),
        ("password: {}\nuser: me", "password: [masked: secret]\nuser: me"),
        ("/cb?access_token={}&state=1", "/cb?access_token=[masked: secret]&state=1"),
        ("Authorization: Basic {}", "Authorization: Basic [masked: secret]"),
        ("Cookie: sid={}; theme=dark\nHost: a", "Cookie: [masked: secret]\nHost: a"),
        ("curl -u me:{} localhost", "curl -u me:[masked: password] localhost"),
        ('os.environ["X_TOKEN"] = "{}"', 'os.environ["X_TOKEN"] = "[masked: secret]"'),
    ],
)
def test_a_secret_of_no_known_shape_is_masked_by_its_name(mask, text, masked):
    assert mask(text.format("h7Tq" + "9zLp2w")) == masked


@pytest.mark.parametrize(
    "text",
    [
        "task-specific-parameters-and-more",
        "task-3f2a9c1e7b4d4e0f8a6c5d2b1e9f7a3c",
        "sk-learn-compatible-estimators-only",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "max_tokens=4096, input_tokens: 12345678",
        "def login(password: str, token: AccessToken) -> None:",
        "client = Client(api_key=api_key, token=self.token, secret=get_secret())",
        'api_key = os.environ["OPENAI_API_KEY"]',
        "export GITHUB_TOKEN=${{ secrets.GITHUB_TOKEN }} API_KEY=<your key>",
        "Pass --token to authenticate. The password: required.",
        "http://localhost:3000/users/@me and git@example.com:team/repo.git",
        "docker run -u 1000:1000 image",
        'if line.startswith("-----BEGIN RSA PRIVATE ' + 'KEY-----"): return True',
        "sort(key=lambda row: row.key), next_page_token=Cg8KDWFiYzEyMw",
    ],
)
def test_ordinary_text_is_unchanged(mask, text):
    assert mask(text) == text


def test_fields_are_masked_by_name_and_only_those(store):
    harmless = {
        "author": "Ada",
        "auth_types": ["oauth"],
        "session_id": "abc123def456",
        "input_tokens": 12,
        "max_tokens": 4096,
        "time_to_first_token": 0.4,
        "key": "colour",
        "schema": {"password": {"type": "string"}},
        "logprobs": [{"token": "Hello", "logprob": -0.1}],
    }
    secret = {"password": "pw", "X-Api-Key": "k", "accessToken": "t"}
    pairs = {
        "argv": ["go", "--token", "t0k3n5"],
        "auth": ["me", "pw"],
        "env": [{"name": "API_KEY", "value": "v"}],
    }
    afterlog.span("step", **harmless, **secret, **pairs).end()
    hidden = "[masked: secret]"
    assert store.trace().root.data == harmless | dict.fromkeys(secret, hidden) | {
        "argv": ["go", "--token", hidden],
        "auth": ["me", hidden],
        "env": [{"name": "API_KEY", "value": hidden}],
    }


@pytest.mark.parametrize("value", ["plum-Orchard-41", 'qu"ote\\and\\slash', "two\nlines-é-12345"])
def test_a_secret_variable_is_masked_even_if_set_after_recording_began(store, monkeypatch, value):
    with afterlog.span("step") as span:
        monkeypatch.setenv("MY_SERVICE_TOKEN", value)
        span.set(plain=f"got {value}!", encoded=json.dumps(value, ensure_ascii=False))
    assert store.trace().root.data == {
        "plain": "got [masked: MY_SERVICE_TOKEN]!",
        "encoded": '"[masked: MY_SERVICE_TOKEN]"',
    }


def test_variables_that_only_sound_secret_are_left(monkeypatch, tmp_path):
    variables = {
        "MAX_OUTPUT_TOKENS": "32000000",
        "TOKEN_FILE": "conf/t.txt",
        "A_KEY": str(tmp_path),
    }
    for name, value in {**variables, "USE_TOKEN": "enabled-1", "MY_TOKEN": "test"}.items():
        monkeypatch.setenv(name, value)
    text = " ".join([*variables.values(), "enabled-1 test"])
    assert Masker(Privacy()).text(text) == text


def test_a_projects_file_adds_masks_and_cannot_remove_the_users(store, tmp_path):
    user = tmp_path / "home/.config/afterlog/afterlog.toml"
    user.parent.mkdir(parents=True)
    user.write_text("[mask]\npatterns = { ticket = 'TCK-\\d+' }\n")
    project = (
        "\ufeff[mask]\r\nkeys = ['PIN']\r\npatterns = { ticket = 'nothing', id = 'é\\d+' }\r\n"
    )
    (tmp_path / "project/afterlog.toml").write_bytes(project.encode())
    afterlog.span("é12 TCK-4711", pin=1234, other="ü TCK-1 ü é7").end()
    root = store.trace().root
    assert root.name == "[masked: id] [masked: ticket]"
    assert root.data == {"pin": "[masked: secret]", "other": "ü [masked: ticket] ü [masked: id]"}


@pytest.mark.parametrize("toml", ["[mask]\ncontent = false", "[mask]\npatterns = { a = '(' }", "["])
def test_no_content_is_stored_if_asked_or_if_the_masks_cannot_be_read(
    store, store_path, tmp_path, toml
):
    (tmp_path / "project/afterlog.toml").write_text(toml)
    private = "zebra"
    with pytest.raises(ValueError), afterlog.span("chat", model="m", prompt=private, n=3) as span:
        span.usage(input=5)
        span.artifact("brief", private)
        span.findings([{"rule": "r", "message": private}])
        span.event("guard.decision", guard="churn", detail=private, summary=private)
        raise ValueError(private)
    trace = store.trace()
    assert private.encode() not in stored_bytes(store_path)
    assert (trace.root.error, trace.root.data["n"], trace.run.model) == ("ValueError", 3, "m")
    assert (trace.run.tokens.input, trace.events[0].data["guard"]) == (5, "churn")


def test_a_key_across_the_windows_of_a_long_text_is_masked(mask):
    for shift in range(0, 60, 7):
        assert BODY[-12:] not in mask(" " * (1024 * 1024 - shift) + KEY + " end")


def test_images_pass_through_unchanged(mask):
    rng = random.Random(1)
    for encode in (base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes):
        image = encode(rng.randbytes(3_000_000)).decode()
        assert mask(image) == image


def test_the_public_samples_hold_no_text_that_is_masked(mask, corpus):
    texts = (path.read_text() for path in corpus.rglob("*.*json*"))
    assert [line for text in texts for line in text.split("\n") if mask(line) != line] == []


@pytest.mark.parametrize("shared", [False, True])
def test_a_store_is_private_and_git_stages_none_of_it(tmp_path, shared):
    project = tmp_path / "project"
    path = project if shared else project / "logs"
    subprocess.run(["git", "init", "-q"], check=True)
    (project / "mine.txt").write_text("mine")
    afterlog.Recorder(path).span("step", big="x" * 5000).end()
    afterlog.Store(path).runs()
    subprocess.run(["git", "add", "-A"], check=True)
    assert subprocess.check_output(["git", "ls-files"], text=True) == "mine.txt\n"
    ours = [path / "index.db", path / "traces", *(path / "traces").rglob("*")]
    assert [p for p in ours if stat.S_IMODE(p.stat().st_mode) & 0o077] == []


@pytest.mark.parametrize(
    "command",
    [
        "sshpass -p {} ssh büx",
        "mysql -h db -p{} shop",
        "docker login -u me -p {}",
        "redis-cli -a {} ping",
        "curl -u me:{} https://example.com",
    ],
)
def test_a_password_in_a_list_of_arguments(store, command):
    with afterlog.span("run"):
        afterlog.span("harmless", argv=["mkdir", "-p", "plüm-Orchard"]).end()
        afterlog.span("step", argv=command.format("plüm-Orchard").split()).end()
    _, harmless, step = store.trace().spans
    assert step.data["argv"] == [w.format("[masked: password]") for w in command.split()]
    assert harmless.data["argv"] == ["mkdir", "-p", "plüm-Orchard"]


@pytest.mark.parametrize("secret", ["plum;Orchard", "my plum Orchard"])
def test_a_password_with_signs_in_it_is_masked_whole(secret):
    mask = Masker(Privacy()).value
    for form in (["sshpass", "-p", "{}", "ssh"], ["sshpass -p '{}' ssh"], ['mysql -p"{}" shop']):
        masked = mask([word.format(secret) for word in form])
        assert masked == [word.format("[masked: password]") for word in form]


@pytest.mark.parametrize("line", ["sshpass -p {} ssh", "mysql '-p{}'", "curl -u me:{} example.com"])
def test_masked_text_is_not_masked_again(mask, line):
    assert mask(mask(line.format("plum-Orchard"))) == line.format("[masked: password]")


def test_a_secret_is_masked_inside_what_only_looks_like_a_marker(mask):
    assert mask(f"[masked: {KEY}]") == "[masked: [masked: anthropic-key]]"


def test_a_learned_secret_is_masked_at_once_by_every_recorder(store_path):
    one, other = afterlog.Recorder(scope="one"), afterlog.Recorder(scope="other")
    for number in range(5):
        with one.span("outer") as outer, other.span("call"):
            other.sink.learn("api_key", secret := f"plum{number}orchard")
            outer.set(why=f"refused {secret}")
    assert b"orchard" not in stored_bytes(store_path)


@pytest.mark.parametrize("name", ["dbPass", "smtpPwd", "admin-pass", "redis-pwd", "auth_"])
def test_a_short_name_for_a_password_in_any_spelling(store, name):
    afterlog.span("step", **{name: "plum-Orchard"}).end()
    assert store.trace().root.data[name] == "[masked: secret]"
