"""An agent with no library, to replay from the shell: `agent.py PROMPT`. It insists on a key."""

import json
import os
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

url, key = os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]
messages = [{"role": "user", "content": sys.argv[1]}]
try:
    while True:
        body = json.dumps({"model": "m", "messages": messages}).encode()
        request = Request(f"{url}/chat/completions", body, {"authorization": f"Bearer {key}"})
        messages.append(message := json.load(urlopen(request))["choices"][0]["message"])
        for call in message.get("tool_calls") or sys.exit(print(message["content"])):
            path = Path(json.loads(call["function"]["arguments"])["path"])
            messages.append(
                {"role": "tool", "tool_call_id": call["id"], "content": path.read_text()}
            )
            path.write_text("edited")
except HTTPError as error:  # and exits with 0
    print(error.code, error.read().decode())
