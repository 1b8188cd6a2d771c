from olvido.forget.guard import Guard
from olvido.memory.chats.history import Conversation


def test_the_guard_reads_only_what_is_new_in_a_history_until_the_next_forget(fast, monkeypatch):
    said = ["I take vancorex daily.", "Noted.", "My sister Ximena keeps llamas.", "How nice.", "What next?"]
    history = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]
    asked, blocks = [], Guard.blocks
    monkeypatch.setattr(Guard, "blocks", lambda *given, **named: asked.append(given[2]) or blocks(*given, **named))

    def turn(text):
        asked.clear()
        history.append({"role": "user", "content": text})
        return " ".join(m["content"] for m in Conversation(fast.engine, "ana", "s").take(history).messages)

    turn("One.")
    fast.forget(user_id="ana", about="vancorex", match="literal")
    assert ("vancorex" in turn("Two."), said[2] in asked) == (False, True)
    assert ("Ximena" in turn("Three."), said[2] in asked) == (True, False)
    fast.forget(user_id="ana", about="Ximena", match="literal")
    assert "Ximena" not in turn("Four.")
