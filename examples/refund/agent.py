"""A support agent with a bug: given "1,250.00", its tool refunds one dollar.

`bad-run.ndjson` is a run of it, recorded against a scripted model. To play it again with no key:

    afterlog replay bad-run.ndjson -- python agent.py
"""

import json
import re

from openai import OpenAI

REQUEST = "Order 1042 came broken. Please refund the $1,250."
PARAMETERS = {"order": {"type": "string"}, "amount": {"type": "string"}}
REFUND = {"name": "refund", "parameters": {"type": "object", "properties": PARAMETERS}}

refunded: dict[str, float] = {}


def refund(order: str, amount: str) -> str:
    refunded[order] = float(re.findall(r"[\d.]+", amount)[0])
    return f"Refunded ${refunded[order]:.2f}."


def answer(request: str) -> str:
    client = OpenAI()
    messages = [
        {"role": "system", "content": "You handle refunds for a shop."},
        {"role": "user", "content": request},
    ]
    while True:
        reply = client.chat.completions.create(
            model="gpt-5-mini", messages=messages, tools=[{"type": "function", "function": REFUND}]
        )
        messages.append(message := reply.choices[0].message)
        if not message.tool_calls:
            return message.content
        for call in message.tool_calls:
            result = refund(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


if __name__ == "__main__":
    print(answer(REQUEST))
    print("Refunded:", refunded)
