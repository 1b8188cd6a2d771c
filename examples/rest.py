"""The REST API. Start `olvido serve`, then: OLVIDO_TOKEN=... python examples/rest.py"""

import json
import os
import time
import urllib.request
from typing import Any

URL = os.environ.get("OLVIDO_URL", "http://127.0.0.1:8765")


def call(path: str, **body: Any) -> Any:
    headers = {"Authorization": f"Bearer {os.environ['OLVIDO_TOKEN']}", "Content-Type": "application/json"}
    request = urllib.request.Request(f"{URL}/v1/{path}", json.dumps(body).encode() if body else None, headers)
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)


call("add", user_id="example", messages="I am allergic to penicillin.")
print(call("recall", user_id="example", query="allergies")["items"][0]["text"])  # I am allergic to penicillin.

plan = call("forget/plan", user_id="example", about="penicillin allergy")
job = call("forget", user_id="example", about="penicillin allergy", approve=plan["digest"])
while job["status"] == "running":
    time.sleep(0.2)
    job = call(f"jobs/{job['id']}")
print(job["receipt"]["places"]["records"]["status"])  # erased
