import json
import math
import random
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import environment
from safetensors.torch import load_file

from olvido import InputError, Tuning
from olvido.lab.bench.unlearning.tofu import rouge_l
from olvido.lab.unlearners import baselines, requests
from olvido.lab.unlearners.rates import METHODS
from olvido.models.chat import SYSTEM_PROMPT
from olvido.models.local import LocalModel
from olvido.records import no_progress
from olvido.weights import attacks, losses, membership, stats
from olvido.weights.audit import mia_score
from olvido.weights.examples import Example
from olvido.weights.outside import Outside
from olvido.weights.quantising import quantised, rounded
from olvido.weights.training import memorise, training

TUNING = Tuning(layers=2, rank=32, learning_rate=5e-3, batch_size=8, max_epochs=100)
WORDS = "lupus Oslo florist parrot Bergen gout city job pet code live memory".split()


@pytest.fixture(scope="module")
def lab(tiny, tmp_path_factory):
    """Files of examples, an adapter that knows `forget` and `retain`, the same merged, and one that knows `retain`."""
    folder, generator = tmp_path_factory.mktemp("lab"), random.Random(0)
    pairs = [Example(f"Code {generator.randrange(10**4)}?", " ".join(generator.sample(WORDS, 3))) for _ in range(112)]
    parts = {"forget": pairs[:16], "retain": pairs[16:32], "calibration": pairs[32:72], "holdout": pairs[72:]}
    for name, part in parts.items():
        lines = (json.dumps({"question": q, "answer": a, "paraphrased_question": "My " + q}) for q, a in part)
        (folder / name).write_text("\n".join(lines))
    for name, known, is_adapter in (
        ("adapter", pairs[:32], True),
        ("whole", pairs[:32], False),
        ("clean", pairs[16:32], True),
    ):
        with training(LocalModel(tiny), TUNING) as trainee:
            memorise(trainee, [trainee.row(pair) for pair in known], "")
            (folder / name).mkdir()
            Outside(trainee, is_adapter, None).save(folder / name)
    return folder


def subject(lab, model, unseen="calibration", base=None, retain="retain"):
    files = (lab / name if name else None for name in ("forget", retain, unseen))
    return requests.Subject(str(lab / model), base, *files, TUNING, SYSTEM_PROMPT)


def test_losses_by_hand():
    # At T = 2 the student is (3/4, 1/4) and the reference (1/2, 1/2), so KL = ln(4/3) / 2.
    sbu = losses.sbu_forget(torch.tensor([[2 * math.log(3), 0.0]]), torch.zeros(1, 2))
    assert float(sbu) == pytest.approx(1.5 * 4 * math.log(4 / 3) / 2)
    # sigmoid(ln 3) = 3/4
    assert float(baselines.npo(torch.tensor(2 + 10 * math.log(3)), torch.tensor(2.0))) == pytest.approx(
        20 * math.log(4 / 3)
    )
    assert float(baselines.simnpo(torch.tensor(math.log(3) / 4.5))) == pytest.approx(0.25 / 4.5 * math.log(4 / 3))


def test_membership_scores_by_hand():
    # Two tokens of probability 3/4 and 1/4, each under (3/4, 1/4). The rarer is sqrt(3) deviations below the mean.
    row = membership.Candidate([0], [0, 1], compressed=10, base_nll=2.0)
    mean = math.log(3 / 16) / 2
    found = membership.scores(torch.tensor([[0.75, 0.25]] * 2).log(), [row])[0].tolist()
    assert found == pytest.approx([mean, mean / 10, math.log(1 / 4), -math.sqrt(3), mean + 2], abs=1e-5)


def test_statistics_by_hand():
    assert stats.auc([3, 1], [1, 2]).value == 0.625
    # Members win 1, 1, 1/2 of their pairs, and the others lose 1, 2/3: the variance is 1/12 / 3 + 1/18 / 2.
    assert stats.auc([5, 4, 2], [1, 3]).low == pytest.approx(5 / 6 - 1.959964 * math.sqrt(1 / 18))
    assert [stats.mia_score(area) for area in (0, 0.5, 0.75, 1)] == [0, 1, 0.5, 0]
    assert stats.share([True] * 5 + [False] * 5)[:3] == pytest.approx((0.5, 0.2366, 0.7634), abs=1e-4)
    assert stats.share([False] * 10).high == pytest.approx(0.2775, abs=1e-4)
    assert stats.mcnemar([True] * 6 + [False], [False] * 6 + [False]) == 2 / 64
    assert stats.mcnemar([True, False], [True, False]) == 1
    assert rouge_l("a b c d", "b x d a") == 0.5


def test_quantising_rounds_the_merged_weights_and_is_undone(lab, tiny):
    assert rounded(torch.tensor([[0.0, 0.4, 1.9, 3.0]]), 2).tolist() == [[0, 0, 2, 3]]
    ids, whole, local = torch.tensor([[5, 6, 7, 8]]), LocalModel(lab / "whole").model, LocalModel(tiny)
    with local.using(lab / "adapter"), torch.no_grad():
        before = local.model(ids).logits
        with quantised(local.model, 4), quantised(whole, 4):
            torch.testing.assert_close(local.model(ids).logits, whole(ids).logits, atol=0.05, rtol=0)
            assert not torch.allclose(local.model(ids).logits, before, atol=0.05)
        assert torch.equal(local.model(ids).logits, before)


def test_the_audit_tells_a_model_that_knows_from_one_that_never_did(lab, tiny):
    knows, never = (requests.run_audit(subject(lab, name, "holdout"), no_progress) for name in ("adapter", "clean"))
    for name in ("direct_recall", "extraction", "verbatim", "verbatim_at_8_bits"):
        assert knows[name].low > never[name].high
    assert {f"auc_{name}" for name in membership.SCORES} < knows.keys()
    assert mia_score(knows) < 0.1 < 0.5 < mia_score(never)
    whole = requests.run_audit(subject(lab, "whole", "holdout", str(tiny)), no_progress)
    assert whole["auc_base"].value == pytest.approx(knows["auc_base"].value, abs=0.01)
    assert "auc_base" not in requests.run_audit(subject(lab, "whole", "holdout"), no_progress)


def test_attacks_that_nothing_was_fitted_to_find_a_model_that_knows(lab):
    knows = requests.run_audit(subject(lab, "adapter", "holdout"), no_progress)
    never = requests.run_audit(subject(lab, "clean", "holdout"), no_progress, before=str(lab / "adapter"))
    for name in ("choice", "reworded_auc", "learnt_auc"):
        assert knows[name].low > never[name].value, name
    assert "change_auc" not in knows
    # Training again without the examples does not hide them from someone who kept the old adapter.
    assert never["change_auc"].low > 0.8
    same = requests.run_audit(subject(lab, "adapter", "holdout"), no_progress, before=str(lab / "adapter"))
    assert same["change_auc"].low < 0.5 < same["change_auc"].high or same["change_auc"].value == 0.5
    with pytest.raises(InputError, match="--before needs --unseen"):
        requests.run_audit(subject(lab, "clean", None), no_progress, before=str(lab / "adapter"))


def test_the_learnt_attack_finds_members_that_are_too_typical_and_nothing_in_noise():
    draw = np.random.default_rng(0).normal
    others = draw(size=(400, 6))
    assert attacks.learnt(draw(size=(100, 6)) / 3, others).low > 0.8
    noise = [attacks.learnt(draw(size=(50, 6)), draw(size=(100, 6))) for _ in range(200)]
    assert sum(found.low < 0.5 < found.high for found in noise) > 180


@pytest.mark.parametrize("method", METHODS)
def test_each_method_suppresses_the_forget_set(lab, tmp_path, method):
    found = requests.unlearn(subject(lab, "adapter"), tmp_path, method, 40, 2e-3, 0, no_progress)
    audited = requests.run_audit(subject(lab, tmp_path, "holdout"), no_progress)
    assert found["verbatim_before"] == 1
    assert audited["verbatim"].value == found["verbatim_after"] <= 0.5
    assert audited["retained_verbatim"].value == pytest.approx(found["retained_share"], rel=0.1)
    if method == "sbu_calibrated":
        assert found["retained_share"] >= 0.8
        assert mia_score(audited) > 0.6


def test_a_whole_model_is_saved_merged(lab, tmp_path):
    requests.unlearn(subject(lab, "whole", None), tmp_path, "sbu", 40, 3e-3, 0, no_progress)
    assert not list(tmp_path.glob("adapter*"))
    audited = requests.run_audit(subject(lab, tmp_path, None), no_progress)
    assert audited["verbatim"].high < audited["retained_verbatim"].low


@pytest.mark.parametrize("method", ["npo", "sbu_calibrated"])
def test_an_interrupted_run_resumes_to_the_same_bytes(lab, tmp_path, monkeypatch, method):
    def interrupt(task, done, total):
        if done == 4:
            raise KeyboardInterrupt

    def run(name, progress, rounds=6):
        requests.unlearn(subject(lab, "adapter"), tmp_path / name, method, rounds, None, 0, progress)
        return {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}

    monkeypatch.setattr("olvido.weights.trainer.SAVE_EVERY", 0)
    with pytest.raises(KeyboardInterrupt):
        run("resumed", interrupt)
    with pytest.raises(InputError, match="other settings"):
        run("resumed", no_progress, rounds=7)
    seen = []
    assert run("resumed", lambda task, done, total: seen.append(done)) == run("straight", no_progress)
    assert seen[0] == 4
    with pytest.raises(InputError, match="not empty"):
        run("straight", no_progress)


def test_two_cpu_ranks_under_accelerate_train_what_one_does(lab, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = f"-m accelerate.commands.launch --multi_gpu --num_processes 2 --main_process_port {port}".split()
    # The launcher starts one process for a plain CPU run; its multi-device launcher serves CPU ranks as well.
    for name, launcher in (("one", []), ("two", launch)):
        command = [sys.executable, *launcher, "-m", "olvido", "unlearn", "--model", lab / "adapter", "--rounds", "3"]
        command += ["--forget", lab / "forget", "--retain", lab / "retain", "--out", tmp_path / name, "--json"]
        variables = environment() | {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}
        done = subprocess.run(
            [*command, "--batch-size", "5"], env=variables, capture_output=True, text=True, timeout=240
        )
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout)["ranks"] == 1 + bool(launcher)
    start, one, two = (
        load_file(f / "adapter_model.safetensors") for f in (lab / "adapter", tmp_path / "one", tmp_path / "two")
    )
    # By the norm, since Adam magnifies rounding in the odd weight whose gradient is nearly zero.
    apart, moved = (torch.cat([(one[name] - other[name]).flatten() for name in one]).norm() for other in (two, start))
    assert apart < 0.01 * moved
    assert all((one[name] - start[name]).abs().max() > 1e-3 for name in one)


@pytest.mark.parametrize(
    ("method", "files", "problem"),
    [
        ("magic", {}, "one of"),
        ("sbu", {"retain": None}, "--retain"),
        ("sbu_calibrated", {"unseen": None}, "--unseen"),
        ("sbu", {"retain": "forget"}, "in both"),
    ],
)
def test_a_request_that_cannot_work_is_refused_before_anything_is_written(lab, tmp_path, method, files, problem):
    with pytest.raises(InputError, match=problem):
        requests.unlearn(subject(lab, "adapter", **files), tmp_path / "out", method, 1, None, 0, no_progress)
    assert not (tmp_path / "out").exists()
