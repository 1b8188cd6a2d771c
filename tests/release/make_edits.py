"""Writes `edits.zip`: a store whose one user was taught in mode `edit`. Run it as `make_fixtures.py` is run."""

import shutil
import tempfile
from pathlib import Path

from helpers import hashed, tiny_model
from release.released import EDITED, EDITS_ARCHIVE, KEEPER
from release.surface import release_checkout

from olvido import Agent, Memory


def main():
    release_checkout()
    with tempfile.TemporaryDirectory() as scratch:
        model, kept = tiny_model(Path(scratch, "model")), Path(scratch, "kept")
        with Memory(kept / "store", embedder=hashed) as memory, Agent(memory, model) as agent:
            agent.teach(user_id=KEEPER, pairs=EDITED, mode="edit")
        print(shutil.make_archive(str(EDITS_ARCHIVE.with_suffix("")), "zip", kept))


if __name__ == "__main__":
    main()
