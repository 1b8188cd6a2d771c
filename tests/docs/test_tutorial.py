import shutil

from manual import ROOT, wrong_outputs


def test_each_call_gives_the_output_shown(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    assert not (report := wrong_outputs("tutorial.md")), report
    assert {path.name for path in tmp_path.iterdir()} == {"examples", "tutorial-data", "tutorial-data.journal"}
