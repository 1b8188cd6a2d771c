"""Memory for any model. Start `olvido serve --upstream URL`, then: OLVIDO_TOKEN=... python examples/proxy.py MODEL"""

import os
import sys

from openai import OpenAI

url = os.environ.get("OLVIDO_URL", "http://127.0.0.1:8765")
client = OpenAI(base_url=f"{url}/v1", api_key=os.environ["OLVIDO_TOKEN"])

# Two conversations that share no history. The model is told the first in the second.
for text in ("I keep bees.", "What do I keep?"):
    reply = client.chat.completions.create(
        model=sys.argv[1], messages=[{"role": "user", "content": text}], user="example"
    )
    print(reply.choices[0].message.content)
