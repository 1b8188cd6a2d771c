"""A channel's list, such as a thread's messages, stored as what it adds to the one before.

Such a state has `extends`: the id of the earlier state, and the start and end of the items that it takes from that.
"""

from collections.abc import Mapping
from itertools import takewhile
from typing import Any

from olvido.store.rows import Artifact


def whole(states: Mapping[str, Artifact], state: Artifact) -> Any:
    """Its content, with the items that it takes from earlier states put back."""
    chain = [state.info]
    while "extends" in chain[-1] and (earlier := states.get(chain[-1]["extends"][0])):
        chain.append(earlier.info)
    if len(chain) == 1:
        return state.info["content"]
    items = list(chain.pop()["content"]["value"])
    for info in reversed(chain):
        _, start, end = info["extends"]
        items[end:], items[:start] = info["content"]["value"], []
    return state.info["content"] | {"value": items}


def shortened(states: Mapping[str, Artifact], state: Artifact, earlier: Artifact | None) -> Artifact:
    content = state.info["content"]
    if earlier is None or state.id in states or not isinstance(new := content["value"], list) or not new:
        return state
    if not isinstance(old := whole(states, earlier)["value"], list) or new[0] not in old:
        return state
    start = old.index(new[0])
    # By their wording too, since Python takes 1, 1.0 and True to be equal.
    pairs = zip(old[start:], new, strict=False)
    count = len(list(takewhile(lambda pair: repr(pair[0]) == repr(pair[1]), pairs)))
    extends = {"extends": [earlier.id, start, start + count], "content": content | {"value": new[count:]}}
    return state._replace(info=state.info | extends)
