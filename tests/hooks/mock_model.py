"""A scripted model behind the Anthropic, OpenAI and Gemini APIs, for one run of an agent's CLI.

    python mock_model.py REPORT SHELL_COMMAND AGENT_COMMAND...

The model asks for the shell command once, then says that it is done. Told to delegate, it has a
sub-agent do that. Told "Be refused", it answers with an error. The agent's command may hold
`{url}`, as may the environment. REPORT gets the usage of each reply in the conversation.
"""

import json
import os
import re
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import zstandard

report, shell_command, *agent_command = sys.argv[1:]
reported = []
BRIEF = "You are the one to run it"
ASIDE = {"input": 7, "cache_read": 0, "output": 3}  # the usage of a call such as one for a title
one_at_a_time = threading.Lock()


def usage(in_conversation):
    """Every count differs, so that a wrong sum cannot come out right."""
    n = len(reported) + 1
    counts = {"input": 101 * n, "cache_read": 1009 * n, "output": 17 * n}
    if not in_conversation:
        return ASIDE
    reported.append(counts)
    return counts


def new_id(prefix):
    return prefix + uuid.uuid4().hex[:24]


def delegates(messages):
    """A sub-agent may have its parent's history too, and then its brief."""
    told = json.dumps([message for message in messages if message.get("role") == "user"])
    return "Delegate the job" in told and BRIEF not in told


def anthropic(request):
    tools = {tool["name"] for tool in request.get("tools", [])}
    shell = next(iter(tools & {"Bash", "bash"}), None)  # Claude Code's, or OpenCode's
    calls = shell and '"tool_result"' not in json.dumps(request["messages"])
    used = usage(shell)
    counts = {"input_tokens": used["input"], "cache_read_input_tokens": used["cache_read"]}
    message = {"id": new_id("msg_"), "type": "message", "role": "assistant", "content": []}
    message |= {"model": request["model"], "usage": counts | {"output_tokens": 1}}
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    if calls:
        name, arguments = shell, {"command": shell_command}
        if delegates(request["messages"]):
            name, arguments = "Agent", {"description": "Job", "prompt": BRIEF}
            if "task" in tools:
                name, arguments = "task", arguments | {"subagent_type": "general"}
        block = {"type": "tool_use", "id": f"toolu_{name}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    stop = {"stop_reason": "tool_use" if calls else "end_turn"}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": used["output"]}},
        {"type": "message_stop"},
    ]


def codex_item(request):
    """The command runs from a script where code mode is on."""
    history, job = json.dumps(request["input"]), json.dumps({"cmd": shell_command, "login": False})
    call = {"type": "function_call", "call_id": "call_job"}
    if delegates(request["input"]):
        call["namespace"] = "multi_agent_v1"
        if "call_spawn" not in history:
            brief = json.dumps({"message": BRIEF, "fork_context": True})
            return call | {"call_id": "call_spawn", "name": "spawn_agent", "arguments": brief}
        if "call_wait" not in history:
            child = json.dumps({"targets": re.findall(r"agent_id\W+([\w-]{36})", history)})
            return call | {"call_id": "call_wait", "name": "wait_agent", "arguments": child}
    elif "call_job" not in history:
        if any(tool.get("name") == "exec" for tool in request.get("tools", [])):
            script = f"text(await tools.exec_command({job}))"
            return call | {"type": "custom_tool_call", "name": "exec", "input": script}
        return call | {"name": "exec_command", "arguments": job}
    said = [{"type": "output_text", "text": "Done."}]
    return {"type": "message", "id": "msg_1", "role": "assistant", "content": said}


def openai(request):
    used, item = usage(True), codex_item(request)
    whole = used["input"] + used["cache_read"]
    counts = {"input_tokens": whole, "output_tokens": used["output"]}
    counts["input_tokens_details"] = {"cached_tokens": used["cache_read"]}
    counts["total_tokens"] = whole + used["output"]
    response = {"id": new_id("resp_")}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response | {"usage": counts}},
    ]


def chat_call(request):
    """The tool call to make next, if any, filled in as the agent's own schema asks."""
    tools = {tool["function"]["name"]: tool["function"] for tool in request.get("tools", [])}
    answered = {each.get("tool_call_id") for each in request["messages"] if each["role"] == "tool"}
    if not tools or answered - {"call_tool_search"}:
        return None
    names = ("bash", "shell", "run_shell_command")
    if delegates(request["messages"]):
        names = ("task", "agent", "subagent")
    # Qwen Code offers its rarer tools through one, once the model has looked them up.
    name = next(filter(tools.get, names), "tool_call" if answered else "tool_search")
    values = {"command": shell_command, "description": "Job", "name": "job", "prompt": BRIEF}
    values |= {"subagent_type": "general", "agent": "general", "agent_type": "general-purpose"}
    values |= {"run_in_background": False, "is_background": False}
    if name in ("agent", "tool_call"):
        values["subagent_type"] = "general-purpose"
    if name == "tool_search":
        values = {"query": "select:agent"}
    if name == "tool_call":
        keys = ("description", "prompt", "subagent_type", "run_in_background")
        values = {"name": "agent", "arguments": {key: values[key] for key in keys}}
    known = tools[name]["parameters"]["properties"]
    arguments = json.dumps({key: value for key, value in values.items() if key in known})
    return {"id": f"call_{name}", "function": {"name": name, "arguments": arguments}}


def chat(request):
    tools = [tool["function"]["name"] for tool in request.get("tools", [])]
    in_conversation = tools not in ([], ["respond_in_schema"])  # Qwen Code's, to extract memories
    used, call = usage(in_conversation), in_conversation and chat_call(request)
    delta = {"content": "Done."}
    if call:
        delta = {"tool_calls": [{"index": 0, "type": "function", **call}]}
    whole = used["input"] + used["cache_read"]
    counts = {"prompt_tokens": whole, "completion_tokens": used["output"]}
    counts["prompt_tokens_details"] = {"cached_tokens": used["cache_read"]}
    counts["completion_tokens_details"] = {"reasoning_tokens": 5}
    counts["total_tokens"] = whole + used["output"]
    chunk = {"id": new_id("chatcmpl-"), "object": "chat.completion.chunk", "created": 1}
    chunk["model"] = request["model"]
    end = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}
    return [
        chunk | {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]},
        chunk | {"choices": [end]},
        chunk | {"choices": [], "usage": counts},
    ]


def gemini(request):
    offered = "run_shell_command" in json.dumps(request.get("tools", []))
    used = usage(offered)
    part = {"text": "Done."}
    if offered and '"functionResponse"' not in json.dumps(request["contents"]):
        part = {"functionCall": {"name": "run_shell_command", "args": {"command": shell_command}}}
        if delegates(request["contents"]):
            brief = {"agent_name": "generalist", "prompt": BRIEF}
            part = {"functionCall": {"name": "invoke_agent", "args": brief}}
    elif '"complete_task"' in json.dumps(request.get("tools", [])):
        result = {"result": {"response": "Done."}}
        part = {"functionCall": {"name": "complete_task", "args": result}}
    whole = used["input"] + used["cache_read"]
    counts = {"promptTokenCount": whole, "cachedContentTokenCount": used["cache_read"]}
    counts |= {"candidatesTokenCount": used["output"] - 2, "thoughtsTokenCount": 2}
    counts["totalTokenCount"] = whole + used["output"]
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return [{"candidates": [candidate], "usageMetadata": counts}]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "zstd":  # Codex, with a ChatGPT login
            body = zstandard.ZstdDecompressor().decompressobj().decompress(body)
        apis = {"/messages": anthropic, "/responses": openai, ":streamGenerateContent": gemini}
        apis["/chat/completions"] = chat
        path = self.path.partition("?")[0]
        api = next((api for ending, api in apis.items() if path.endswith(ending)), None)
        if api is None:
            self.send_error(404)
            return
        if b"Be refused" in body:
            self.refuse()
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        with one_at_a_time:
            events = api(json.loads(body))
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        if api is chat:
            self.wfile.write(b"data: [DONE]\n\n")

    def refuse(self):
        self.send_response(400)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        error = {"type": "invalid_request_error", "message": "Your credit balance is too low"}
        self.wfile.write(json.dumps({"type": "error", "error": error}).encode())


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
url = f"http://127.0.0.1:{server.server_port}"
done = subprocess.run(
    [word.replace("{url}", url) for word in agent_command],
    env={name: value.replace("{url}", url) for name, value in os.environ.items()},
    stdin=subprocess.DEVNULL,
    timeout=120,
)
with open(report, "w") as file:
    json.dump(reported, file)
sys.exit(done.returncode)
