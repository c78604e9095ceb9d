"""A secret that only its name gives away, in the forms and surroundings that people give it."""

import json
import random
import subprocess

import pytest
from fake_passwords import PASSWORDS, QUOTED_PASSWORDS, is_left
from support import stored_bytes

import afterlog
from afterlog.config.settings import Privacy
from afterlog.storage.masking.masker import Masker

PW = "plum" + "Orchard41"
HIDDEN = "[masked: secret]"

BARE_FORMS = [
    "DB_PASSWORD_PROD={}",
    "export SMTP_PASS={}",
    "POSTGRES_PASSWORD: {}",
    "spring.datasource.password={}",
    "password = {}",
    "ENV DB_PASSWORD {}",
    "ENV DB_PASSWORD={} DB_USER=app",
    "Server=db; Uid=app; Pwd={}; Encrypt=true",
    "host=db user=app password={} dbname=shop",
    "smtp://a@example.com:{}@host",
    "<password>{}</password>",
    "machine box login me password {}",
    "machine box\n  login me\n  password {}",
    "- name: DB_PASSWORD\n  value: {}",
    "psql --password {} shop",
]
QUOTED_FORMS = [
    'password = "{}"',
    '{{"clientSecret": "{}"}}',
    "SECRET_KEY = '{}'",
    '$env:DB_PASSWORD = "{}"',
    'Password: "{}",',
    "ALTER ROLE app WITH PASSWORD '{}';",
    "INSERT INTO users (name, password) VALUES ('ada', '{}');",
    '<add key="DbPassword" value="{}" />',
]
PREFIXES = [
    "",
    "+",
    "-",
    "# ",
    "// ",
    "    12\t",
    "12→",
    "conf/app.env:3:",
    "12:00:01 INFO web-1 | ",
]


@pytest.fixture
def mask():
    return Masker(Privacy()).text


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("form", BARE_FORMS + QUOTED_FORMS)
def test_a_password_of_any_style_whatever_stands_before_each_line(mask, form, prefix):
    rng = random.Random(form + prefix)
    styles = QUOTED_PASSWORDS if form in QUOTED_FORMS else PASSWORDS
    for password in (make(rng) for make in styles.values()):
        text = "".join(f"{prefix}{line}\n" for line in form.format(password).split("\n"))
        assert not is_left(password, mask(text))


@pytest.mark.parametrize("form", BARE_FORMS + QUOTED_FORMS)
@pytest.mark.parametrize("spell", [json.dumps, repr, lambda text: text.replace("\n", "\r\n")])
def test_a_password_in_text_that_was_escaped(mask, form, spell):
    assert not is_left(PW, mask(spell(f"first line\n{form.format(PW)}\nlast line")))


def test_a_django_key_with_brackets_in_it(mask):
    key = "django-insecure-" + "k(3x^9=_q)m7&w2$z!p8#r*v5@t+b(n-0e%h4j6y1c"
    assert mask(f"SECRET_KEY={key}\nDEBUG=1") == f"SECRET_KEY={HIDDEN}\nDEBUG=1"
    assert mask(f'SECRET_KEY = "{key}"') == f'SECRET_KEY = "{HIDDEN}"'


@pytest.mark.parametrize("pattern", ["PASSWORD", "PASS", "=", "Orch", "DB_PASSWORD=plum"])
def test_the_coloured_output_of_grep(store, tmp_path, pattern):
    (tmp_path / ".env").write_text(f"DB_USER=app\nDB_PASSWORD={PW}\n")
    command = ["grep", "-Hn", "--color=always", pattern, ".env"]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    afterlog.span("grep", output=output, escaped=json.dumps(output)).end()
    for text in store.trace().root.data.values():
        assert HIDDEN in text and "plum" not in text and "ard41" not in text


@pytest.mark.parametrize("name", ["user[password]", "db.pass", "DB_PASSWORD_PROD", "X-Auth-Token"])
def test_a_field_with_nothing_else_to_draw_the_first_scan(store, name):
    afterlog.span("step", **{name: PW}).end()
    assert store.trace().root.data == {name: HIDDEN}


@pytest.mark.parametrize(
    ("value", "masked"),
    [
        ({"password": [PW]}, {"password": [HIDDEN]}),
        ({"password": {"value": PW}}, {"password": {"value": HIDDEN}}),
        ({"password": 483920}, {"password": HIDDEN}),
        ({"private_key": bytes(range(32))}, {"private_key": HIDDEN}),
        ({"user": "ada", "pass": "OnlyLetters"}, {"user": "ada", "pass": HIDDEN}),
        ({"secrets": {"stripe": PW, "name": "v2"}}, {"secrets": {"stripe": HIDDEN, "name": "v2"}}),
        ([["x-api-key", PW]], [["x-api-key", HIDDEN]]),
        (
            ["+  - name: API_KEY", f"+    value: {PW}"],
            ["+  - name: API_KEY", f"+    value: {HIDDEN}"],
        ),
        (["env", "DB_PASSWORD=my pass", "-i"], ["env", f"DB_PASSWORD={HIDDEN}", "-i"]),
    ],
)
def test_a_secret_inside_a_structure(store, value, masked):
    afterlog.span("step", given=value).end()
    assert store.trace().root.data["given"] == masked


@pytest.mark.parametrize(
    "value",
    [
        ["auth", "billing"],
        ["password", "email"],
        ["token", "price"],
        {"tests/test_auth": "passed", "tests/test_login.py::test_password": "xfailed"},
        {"test_reset_password": "failed", "test_token": 0.25},
        {"token": "ETH", "sell_token": "USDC", "next_token": "Cg8KDWFiYzEyMw"},
        {"auth": {"type": "oauth", "scopes": ["read", "write"], "model": "gpt-5-mini"}},
        {"credentials": "same-origin", "password": "${DB_PASSWORD}", "api_key": None},
        "date -u +%H:%M",
        ["date", "-u", "+%H:%M:%S"],
        "docker run -u node:staff -p 5432:5432 postgres",
        "SORT_KEY=created_at MODEL_KEY=gpt-5-mini CACHE_KEY=3f2a9c1e7b4d4e0f8a6c5d2b1e9f7a3c",
    ],
)
def test_an_ordinary_value_is_stored_unchanged(store, value):
    afterlog.span("step", given=value).end()
    assert store.trace().root.data["given"] == value


def test_an_ordinary_variable_leaves_the_run_its_cost(store, monkeypatch):
    variables = {"SORT_KEY": "created_at", "MODEL_KEY": "gpt-5-mini", "PGPASSWORD": "postgres"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with afterlog.span(
        "chat", kind="model", model="gpt-5-mini", by="created_at in postgres"
    ) as call:
        call.usage(input=1000, output=100)
    assert store.trace().root.data == {"model": "gpt-5-mini", "by": "created_at in postgres"}
    assert store.run().cost_usd > 0


@pytest.mark.parametrize(
    ("file", "kept"),
    [("home/.config/afterlog/afterlog.toml", True), ("project/afterlog.toml", False)],
)
def test_only_the_users_own_settings_can_name_more_to_keep(
    store_path, tmp_path, monkeypatch, file, kept
):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text("[mask]\nkeep = ['TRACE_TOKEN']\n")
    monkeypatch.setenv("TRACE_TOKEN", value := f"{kept}" + "9zLp2wXk4Rv8Mn3B")
    afterlog.span("step", trace_token=value, text=f"TRACE_TOKEN={value}", password=PW).end()
    stored = stored_bytes(store_path).decode()
    assert stored.count(value) == (2 if kept else 0) and PW not in stored
    assert ["`mask.keep` is ignored" in p for p in afterlog.Store().doctor().problems] == (
        [] if kept else [True]
    )
