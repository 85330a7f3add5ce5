"""What each release stored must still open. All of it was made from synthetic data.

Each release has a folder, named after its commit. That release wrote the files in it, by running
the pipelines of these tests, and they are never made again. `programs.py` and `records.py` use
only public names, so that they can write the files of a further release.
"""

import json
from pathlib import Path

FOLDER = Path(__file__).parent
RELEASES = ("3ee00f2", "daeaf1d")


def stored(release, name):
    return json.loads((FOLDER / release / f"{name}.json").read_text())


def put_checkpoint(folder, text):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "checkpoint.jsonl").write_text(text, newline="\n")
