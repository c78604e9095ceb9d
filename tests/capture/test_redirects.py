"""Where each program's calls end up. Every request is intercepted, so none leaves the proxy."""

import json
import tomllib
from contextlib import contextmanager
from pathlib import Path

import pytest
from capture.in_process import capturing, post

from afterlog.formats.model_apis.answer import Answer
from afterlog.model.errors import AfterlogError

GEMINI_LOGIN = {"~/.gemini/settings.json": '{"security": {"auth": {"selectedType": "x"}}}'}


def save(files):
    for name, text in files.items():
        (path := Path(name).expanduser()).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text if type(text) is str else json.dumps(text))


@contextmanager
def redirected(command, files=(), **variables):
    save(dict(files))

    def say_url(request):
        return Answer(200, {}, request.url.encode())

    with capturing(*command.split(), intercept=say_url, **variables) as started:
        yield started


def leads_to(base, path="", **headers):
    assert base.startswith("http://127.0.0.1:")
    return post(base, path, headers=headers).read().decode()


def address(url):
    return {"env": {"ANTHROPIC_BASE_URL": url}}


def test_the_usual_variables_lead_to_the_vendors_servers():
    expected = {
        ("ANTHROPIC_BASE_URL", "/v1/messages"): "https://api.anthropic.com/v1/messages",
        ("ANTHROPIC_BASE_URL", "/messages"): "https://api.anthropic.com/v1/messages",
        ("OPENAI_BASE_URL", "/responses"): "https://api.openai.com/v1/responses",
        ("GOOGLE_GEMINI_BASE_URL", "/v1beta"): "https://generativelanguage.googleapis.com/v1beta",
        ("OLLAMA_HOST", "/api/chat"): "http://127.0.0.1:11434/api/chat",
    }
    with redirected("program") as (_, environ):
        assert {(name, path): leads_to(environ[name], path) for name, path in expected} == expected


def test_a_variable_that_is_set_keeps_its_server_and_no_other_is_put_in_its_way():
    with redirected("program", OPENAI_API_BASE="https://a.example/v1", OLLAMA_HOST="box") as (
        _,
        env,
    ):
        assert leads_to(env["OPENAI_API_BASE"], "/x") == "https://a.example/v1/x"
        assert leads_to(env["OLLAMA_HOST"], "/x") == "http://box:11434/x"
        assert "OPENAI_BASE_URL" not in env


def test_a_variable_on_the_command_line_is_redirected_there():
    with redirected("env OPENAI_BASE_URL=https://a.example/v1 program") as (words, _):
        assert leads_to(words[1].removeprefix("OPENAI_BASE_URL=")) == "https://a.example/v1"


@pytest.mark.parametrize("text", ["OPENAI_BASE_URL={}\n", '\ufeffexport OPENAI_BASE_URL="{}"\r\n'])
def test_an_address_in_a_dotenv_file_is_not_overridden(text, capfd):
    save({".env": text.format("https://a.example/v1")})
    with capturing() as (_, environ):
        assert "OPENAI_BASE_URL" not in environ
    assert "OPENAI_BASE_URL is set only in" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("command", "files", "server"),
    [
        ("claude", {}, "https://variable.example"),
        ("timeout 9 npx -y @anthropic-ai/claude-code@2", {}, "https://variable.example"),
        ("claude", {"~/.claude/settings.json": address("https://a.example")}, "https://a.example"),
        (
            "claude -p",
            {
                "~/.claude/settings.json": address("https://a.example"),
                ".claude/settings.local.json": address("https://b.example"),
            },
            "https://b.example",
        ),
        (
            "claude --setting-sources user",
            {".claude/settings.json": address("https://b.example")},
            "https://variable.example",
        ),
        (
            "env CLAUDE_CONFIG_DIR=work claude",
            {"work/settings.json": address("https://work.example")},
            "https://work.example",
        ),
        (
            "claude --settings mine.json",
            {
                "~/.claude/settings.json": address("https://a.example"),
                "mine.json": address("https://c.example"),
            },
            "https://c.example",
        ),
    ],
)
def test_claude_code_goes_where_its_strongest_setting_says(command, files, server):
    with redirected(command, files, ANTHROPIC_BASE_URL="https://variable.example") as (words, _):
        assert words.count("--settings") == 1
        settings = json.loads(Path(words[words.index("--settings") + 1]).read_text())
        assert leads_to(settings["env"]["ANTHROPIC_BASE_URL"], "/v1") == f"{server}/v1"


@pytest.mark.parametrize("option", ["-i", "--unset=ANTHROPIC_BASE_URL", "--chdir=other"])
def test_an_agent_whose_surroundings_are_not_known_is_given_no_settings(option):
    with redirected(f"env {option} claude") as (words, _):
        assert words == ["env", option, "claude"]


def codex_setting(words):
    key, _, value = next(word for word in reversed(words) if "127.0.0.1" in word).partition("=")
    return key, tomllib.loads(f"url = {value}")["url"]


def test_codex_goes_to_the_server_of_its_login_and_is_refused_a_websocket():
    with redirected("codex exec hello", OPENAI_BASE_URL="https://ignored.example") as (words, _):
        key, url = codex_setting(words)
        assert key == "openai_base_url"
        assert leads_to(url, "/responses") == "https://api.openai.com/v1/responses"
        with_login = leads_to(url, "/responses", **{"ChatGPT-Account-ID": "a"})
        assert with_login == "https://chatgpt.com/backend-api/codex/responses"
        upgrade = {"Upgrade": "websocket", "Connection": "Upgrade"}
        assert post(url, "/responses", None, upgrade, "GET").status == 426


@pytest.mark.parametrize(
    ("options", "key", "server"),
    [
        ("", "model_providers.a.base_url", "https://a.example/v1"),
        ("-c model_provider=b", "model_providers.b.base_url", "https://b.example/v1"),
        ("-p work", "openai_base_url", "https://c.example/v1"),
    ],
)
def test_codex_goes_to_its_chosen_provider(options, key, server):
    config = """
        model_provider = "a"
        model_providers.a.base_url = "https://a.example/v1"
        model_providers.b.base_url = "https://b.example/v1"
    """
    work = 'model_provider = "openai"\nopenai_base_url = "https://c.example/v1"'
    files = {"~/.codex/config.toml": config, "~/.codex/work.config.toml": work}
    with redirected(f"codex exec {options} hello", files) as (words, _):
        chosen, url = codex_setting(words)
        assert (chosen, leads_to(url), words[-1]) == (key, server, "hello")


def test_each_of_gemini_clis_logins_keeps_its_server():
    with redirected("gemini", GEMINI_LOGIN) as (_, environ):
        assert leads_to(environ["GOOGLE_GEMINI_BASE_URL"]).startswith("https://generativelanguage.")
        assert leads_to(environ["CODE_ASSIST_ENDPOINT"]) == "https://cloudcode-pa.googleapis.com"
        path = "/v1/projects/p/locations/europe-west4/publishers"
        regional = f"https://europe-west4-aiplatform.googleapis.com{path}"
        assert leads_to(environ["GOOGLE_VERTEX_BASE_URL"], path) == regional


def test_opencode_goes_to_each_providers_own_address():
    def provider(url):
        return {"provider": {"mine": {"options": {"baseURL": url}}}}

    files = {"~/.config/opencode/opencode.json": provider("https://a.example/v1")}
    files["opencode.jsonc"] = "// ours\n" + json.dumps(provider("https://b.example/v1"))
    with redirected("opencode run", files, OPENCODE_CONFIG_CONTENT='{"model": "m"}') as (_, env):
        content = json.loads(env["OPENCODE_CONFIG_CONTENT"])
        assert (content["model"], list(content["provider"])) == ("m", ["mine"])
        assert leads_to(content["provider"]["mine"]["options"]["baseURL"]) == "https://b.example/v1"


@pytest.mark.parametrize(
    ("command", "files", "variables", "reason"),
    [
        ("claude", {}, {"CLAUDE_CODE_USE_BEDROCK": "1"}, "signed for its address"),
        ("claude", {".claude/settings.json": address("https://a.example")}, {}, "Trust the folder"),
        ("claude --settings missing.json", {}, {}, "cannot be read"),
        ("codex -c model_provider=unknown", {}, {}, "has no base_url"),
        ("gemini", {}, {"GEMINI_API_KEY": "k"}, "selectedType"),
        ("gemini --sandbox", GEMINI_LOGIN, {}, "sandbox"),
        ("program", {}, {"ALL_PROXY": "socks5://127.0.0.1:1"}, "SOCKS"),
    ],
)
def test_a_program_that_cannot_be_redirected_runs_as_it_is(
    command, files, variables, reason, capfd
):
    save(files)
    with capturing(*command.split(), **variables) as (words, environ):
        assert words == command.split()
        assert not [value for value in environ.values() if "http://127.0.0.1" in value]
    assert reason in capfd.readouterr().err
    with pytest.raises(AfterlogError, match=reason), redirected(command, **variables):
        pass
