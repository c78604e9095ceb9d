"""`transcript` and searching prompts, on coding agents' sessions."""

import os
import pty
import random
import shlex
import subprocess
from pathlib import Path

import pytest
from importing.more_transcripts import busy_copilot, busy_opencode, busy_pi, busy_qwen
from importing.transcripts import (
    SESSION,
    Claude,
    Codex,
    busy_claude,
    busy_codex,
    busy_gemini,
    save,
    uuid7,
)
from importing.transcripts import notice as task_notice
from markdown_it import MarkdownIt
from support import AFTERLOG

from afterlog.model.errors import NotFoundError
from afterlog.render.text import plain_text
from afterlog.render.transcript import transcript_view
from afterlog.render.transcript_markdown import markdown_lines


def read(store, session, **options):
    store.import_files(session.save())
    return store.transcript(**options)


def lines(transcript):
    return [(message.turn, message.kind, message.text) for message in transcript.messages]


def test_a_session_reads_in_order(store):
    transcript = read(store, busy_claude())
    assert lines(transcript) == [
        (1, "prompt", "/fix the tests"),
        (1, "reply", "Running."),
        (1, "tool", "Bash pytest"),
        (1, "tool", "Bash make"),
        (1, "reply", "Building."),
        (1, "notice", "It completed"),
        (1, "reply", "Built."),
        (1, "notice", "The conversation was compacted."),
        (2, "prompt", "Ship it, café ☕"),
        (2, "reply", "Pushing."),
        (2, "tool", "Bash git push"),
    ]
    failed = transcript.messages[2]
    assert (failed.role, failed.status, failed.check) == ("tool", "error", "failed")
    assert failed.arguments == '{"command":"pytest"}' and "2 != 3" in failed.result
    assert [m.text for m in store.transcript(turn=2, prompts=True).messages] == ["Ship it, café ☕"]
    everything = {(m.kind, m.text[:14]) for m in store.transcript(all=True).messages}
    assert {("thinking", "Run them first"), ("injected", "Summary: all b")} <= everything
    with pytest.raises(NotFoundError, match="has 2 turns"):
        store.transcript(turn=3)


@pytest.mark.parametrize(
    ("write", "resume"),
    [
        (lambda: busy_codex().save(), "codex resume"),
        (lambda: save("session-1.jsonl", busy_gemini()), "gemini --resume"),
        (lambda: busy_opencode().save(), "opencode --session"),
        (lambda: busy_copilot().save(), "copilot --resume"),
        (lambda: busy_pi().save(), "pi --session"),
        (lambda: busy_qwen().save(), "qwen --resume"),
    ],
)
def test_every_agent_has_its_prompts_replies_tools_and_resume_command(store, write, resume):
    store.import_files(write())
    transcript = store.transcript(sub_agents=True)
    assert lines(transcript)[0] == (1, "prompt", "Fix the tests")
    assert {"reply", "tool"} <= {message.kind for message in transcript.messages}
    assert transcript.resume.endswith(f"{resume} {store.trace().root.data['session']}")


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ({"cwd": "/a b/$(x)'; y"}, ["cd", "/a b/$(x)'; y", "&&", "claude", "--resume", SESSION]),
        ({"cwd": "/a\x1b[2J\nb"}, ["claude", "--resume", SESSION]),
        ({"session": "--dangerous"}, []),
    ],
)
def test_the_resume_command_is_safe_to_paste(store, where, words):
    session = Claude(**where).user(0, "Hi").reply(1, "m1", "Hello", "end_turn")
    assert shlex.split(read(store, session).resume or "") == words


def test_what_the_agent_injects_is_not_the_persons(store):
    quoted = "Why this?\n```\n<system-reminder>mine</system-reminder>\n```"
    blocks = [
        {"type": "text", "text": t} for t in ("Fix it", "<system-reminder>A</system-reminder>")
    ]
    session = (
        Claude()
        .user(0, blocks)
        .user(0, "Base directory for this skill: /skills/fix", isMeta=True)
        .reply(1, "m1", "Fixed.", "end_turn")
        .user(1.01, task_notice("b1", "t2", "completed"))
        .reply(2, "m2", "Noted.", "end_turn")
        .user(3, '<teammate-message teammate_id="qa">Fix it too</teammate-message>')
        .use(4, "m3", "t1", command="ls")
        .result(5, "t1", "Fix it.txt")
        .row(5, "attachment", attachment={"type": "queued_command", "prompt": quoted})
        .reply(6, "m4", "I will fix it.", "end_turn")
    )
    transcript = read(store, session, all=True)
    assert [m.text for m in transcript.messages if m.role == "user"] == ["Fix it", quoted]
    texts = [m.text for m in transcript.messages if m.role == "tool"]
    assert {"Base directory for this skill: /skills/fix", "Fix it too", "It completed"} <= {*texts}
    assert texts.count("Fix it too") == 1
    for kind, found in (("prompt", (1, "Fix it")), ("reply", (2, "I will fix it."))):
        assert [(hit.turn, hit.snippet) for hit in store.search("fix it", kind=kind)] == [found]
    assert [hit.turn for hit in store.search("why this", kind="prompt")] == [2]
    assert store.search("skill", kind="prompt") == []


def test_codexs_editor_context_and_repeated_review_prompt_are_left_out(store):
    prompt = "# Context from my IDE setup:\n\n## Open tabs: a.py\n\n## My request for Codex:\nFix\n"
    session = Codex().turn(1, uuid7(11), prompt).answer(2).turn(10, uuid7(12), "Review")
    session.event(11, "user_message", message="Review").answer(20)
    assert [m.text for m in read(store, session, prompts=True).messages] == ["Fix", "Review"]


@pytest.mark.parametrize("background", [False, True])
def test_a_sub_agent_is_folded_with_its_task_answer_and_cost(store, background):
    launched = {"agentId": "a1", "status": "async_launched" if background else "completed"}
    session = (
        Claude()
        .user(0, "Look around")
        .use(
            1, "m1", "t1", "Agent", prompt="List them", description="Survey", subagent_type="Scout"
        )
        .result(1.5 if background else 9, "t1", "Launched, or done", toolUseResult=launched)
        .reply(10, "m2", "Waiting.", "end_turn")
        .user(
            11,
            task_notice("a1", "lost", "completed").replace(
                "<status>", "<result>Two</result><status>"
            ),
        )
    )
    helper = Claude(agent="a1").user(2, "List them").use(3, "h1", "t2", command="ls")
    helper.result(4, "t2", "a b").reply(8, "h2", "Two", "end_turn")
    session.save(f"{SESSION}.jsonl"), helper.save(f"{SESSION}/subagents/agent-a1.jsonl")
    sidecar = Path(f"{SESSION}/subagents/agent-a1.meta.json")
    sidecar.write_text('{"agentType": "Scout"}')
    store.import_files(".")
    _, folded, _ = store.transcript().messages
    assert (folded.kind, folded.text, folded.task) == ("agent", "Scout Survey", "List them")
    assert (folded.result, folded.tool_calls) == ("Two", 1)
    assert folded.cost_usd == pytest.approx(store.run().cost_usd / 2)
    inside = [m for m in store.transcript(sub_agents=True).messages if m.depth]
    assert [(m.text, m.parent) for m in inside] == [("Bash ls", folded.span), ("Two", folded.span)]


def test_content_that_was_switched_off_leaves_the_turns_and_tools(store):
    Path("afterlog.toml").write_text("[mask]\ncontent = false")
    transcript = read(store, busy_claude(cwd=os.getcwd()), all=True)
    assert transcript.turns == 2
    assert [m.text for m in transcript.messages if m.kind == "tool"] == ["Bash"] * 3


@pytest.mark.parametrize("seed", range(4))
def test_recorded_text_stays_text(store, seed):
    rng = random.Random(seed)
    pieces = [
        "```",
        "````",
        "~~~",
        "`",
        "\n",
        "\n",
        "\n\n",
        "\r",
        "\x1b[2J",
        "\x9b",
        "\\",
        "  ",
        "    ",
    ]
    pieces += [
        "<script>",
        "<!--",
        "![a](http://b/c)",
        "# Turn",
        "- ",
        "> ",
        "1. ",
        "\u202e",
        "x",
        "|",
    ]

    def text():
        return "a" + "".join(rng.choices(pieces, k=25))

    session = Claude()
    for at in range(0, 400, 10):
        session.user(at, text()).reply(at + 1, f"m{at}", text())
        session.use(at + 2, f"m{at}", f"e{at}", "Write", file_path=text(), content=text())
        session.result(at + 3, f"e{at}", text()).use(at + 4, f"n{at}", f"b{at}", command=text())
        session.result(at + 5, f"b{at}", text(), error=True)
    transcript = read(store, session, all=True)
    markdown = "\n".join(markdown_lines(transcript))
    for shown in (markdown, plain_text(transcript_view(transcript), 60)):
        assert not {"\x1b", "\x9b", "\r", "\u202e"} & set(shown)
    tokens = MarkdownIt().parse(markdown)
    assert sum(token.type == "heading_open" and not token.level for token in tokens) == 41
    assert sum(token.type == "list_item_open" and token.level == 1 for token in tokens) >= 80
    types = {part.type for token in tokens for part in (token, *(token.children or ()))}
    assert not types & {"html_block", "html_inline", "image"}
    assert (tokens[-1].type, tokens[-1].content) == ("fence", transcript.resume + "\n")


def test_a_pipe_gets_markdown_and_a_terminal_the_pager(store, cli):
    session = Claude().user(0, "Rename it")
    session.use(1, "m1", "t1", "Edit", file_path="/code/shop/a.py", old_string="a", new_string="b")
    read(store, session.result(2, "t1", "Done").reply(3, "m2", "Use `a<b>`.", "end_turn"))
    piped = cli("transcript").stdout
    assert "> Rename it\n\n- `Edit a.py` +1 -1\n  ```diff\n  +++ a.py\n  -a\n  +b\n  ```" in piped
    assert "> Use `a<b>`." in piped
    ours, theirs = pty.openpty()
    variables = os.environ | {"PAGER": "tee paged.txt", "TERM": "xterm"}
    subprocess.run([AFTERLOG, "transcript"], stdin=theirs, stdout=theirs, env=variables, check=True)
    os.close(ours), os.close(theirs)
    paged = Path("paged.txt").read_text()
    assert "● Edit a.py  +1 -1\n    -a\n    +b\n" in paged
    assert paged.endswith(f"Resume: cd /code/shop && claude --resume {SESSION}\n")
