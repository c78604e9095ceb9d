"""A small agent on OpenAI's client, and the replies that it is given."""

import json
from functools import cache

import httpx2
import openai
from integrations import model_server as mock
from integrations.apis import TLS


@cache
def client(url):
    return openai.OpenAI(base_url=url, api_key="key", http_client=httpx2.Client(verify=TLS))


def says(text):
    return mock.chat(text) | {"model": "gpt-5-mini"}


def calls(*arguments, name="read"):
    """A reply that asks for a tool once for each set of arguments."""
    reply = says(None)
    reply["choices"][0]["message"]["tool_calls"] = [
        {"id": f"call_{number}", "type": "function"}
        | {"function": {"name": name, "arguments": json.dumps(given)}}
        for number, given in enumerate(arguments)
    ]
    return reply


def definition(name):
    return {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}


def ask(server, prompt, system="Be brief.", tool=None, order=list, **request):
    """Run the loop of an agent, and return its last words. `order` is how the results come."""
    messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
    request = {"model": "m"} | ({"tools": [definition("read")]} if tool else {}) | request
    while True:
        reply = client(server.url).chat.completions.create(messages=messages, **request)
        if not (message := reply.choices[0].message).tool_calls:
            return message.content
        messages.append(message.model_dump(exclude_none=True))
        for call in order(message.tool_calls):
            result = tool(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": str(result)})
