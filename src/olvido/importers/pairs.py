"""Files of question-answer pairs, for teaching."""

from pathlib import Path

from olvido import inputs
from olvido.errors import InputError
from olvido.importers.conversations import json_items
from olvido.importers.decoding import opened
from olvido.importers.rows import located
from olvido.importers.tables import find_header, table_lines

_COLUMNS = {"text": ("question", "prompt"), "answer": ("answer", "completion", "response")}


def read_pairs(path: Path) -> list[tuple[str, str]]:
    """JSON, JSON Lines or CSV, with a question and an answer in each item."""
    pairs = []
    with opened(path, None) as file:
        sample = file.read(65_536)
        file.seek(0)
        if sample.lstrip().startswith(("{", "[")):
            items = json_items(file)
        elif header := find_header(sample, _COLUMNS):
            items = ((where, cells | {"question": cells["text"]}) for where, cells in table_lines(file, header))
        else:
            raise InputError("no header names a question column.")
        for where, item in items:
            fields = item if isinstance(item, dict) else {}
            with located(where):
                pairs.append(
                    (
                        inputs.text(fields.get("question", ""), "question"),
                        inputs.text(fields.get("answer", ""), "answer"),
                    )
                )
        if not pairs:
            raise InputError("it holds no pairs.")
    return pairs
