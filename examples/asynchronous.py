"""The same verbs, awaited: python examples/asynchronous.py"""

import asyncio

from olvido import AsyncMemory


async def main() -> None:
    async with AsyncMemory() as memory:
        await asyncio.gather(*(memory.add(text, user_id="example") for text in ("I keep bees.", "I sail.")))
        print((await memory.recall("honey", user_id="example"))[0].text)  # I keep bees.
        print((await memory.forget(user_id="example", everything=True)).status)  # complete


asyncio.run(main())
