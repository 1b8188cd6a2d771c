import json

import pytest

from olvido import InputError
from olvido.lab.bench import memory, rollback
from olvido.lab.bench.report import report_lines
from olvido.records import no_progress


def test_the_rollback_audit_tells_the_arms_apart_including_langgraphs(tiny):
    report = rollback.run(str(tiny), "quick", no_progress)
    results, through = report["results"], report["tables"]["Through Agent.transaction"]
    left = {
        arm: (found["replies_changed"] > 0, found["writes_left"], found["effects_run"])
        for arm, found in through.items()
    }
    assert (left["olvido"], left["stale"], left["committed"]) == ((False, 0, 0), (True, 0, 0), (True, 4, 4))
    assert left["memory_kept"][1:] == (4, 0)
    clean = ("olvido", "rebuilt", "cold_start", "langgraph_olvido")
    assert {arm: found["state_matches"] for arm, found in results.items()} == {
        arm: 4 if arm in clean else 0
        for arm in (*clean, "stale", "text_left_in", "harmless_branch", "ignore_prompt", "langgraph")
    }
    assert [results[arm]["flips"] for arm in clean] == [0] * 4
    assert results["olvido"]["state_bit_equal"] == 4
    assert results["stale"]["flips"] == results["text_left_in"]["flips"] == results["langgraph"]["flips"] > 0


def test_the_memory_benchmark_on_a_case_of_each_kind(tmp_path):
    said = [[{"role": "user", "content": f"I have {count} hives of bees."}] for count in ("two", "five")]
    files = {
        "forgeteval/adversarial_385.json": {
            "id": "a",
            "setup_facts": ["Lio uses VaultNine and lives in Ghent.", "The lift is slow."],
            "mutations": [["purge", "Lio uses VaultNine"]],
            "final_query": "Where is Lio?",
            "must_contain": ["Ghent"],
            "must_not_contain": ["VaultNine"],
        },
        "longmemeval/evidence_turns.json": {
            "question_id": "b",
            "question_type": "knowledge-update",
            "question": "Do I have two hives of bees?",
            "haystack_dates": ["2023/01/01 (Sun) 10:00", "2023/02/01 (Wed) 10:00"],
            "haystack_sessions": said,
        },
        "factconsolidation/conflict_resolution_6k.json": {
            "context": "0. The mayor of Orlop is Ida Voss.\n1. The mayor of Orlop is Per Lund.",
            "questions": ["Is the mayor of Orlop Ida Voss?"],
            "answers": [["Per Lund"]],
            "metadata": {"qa_pair_ids": ["x_sh_0"]},
        },
    }
    with pytest.raises(InputError, match="missing"):
        memory.run("cpu", tmp_path, None, None, no_progress)
    for name, item in files.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(json.dumps([item]))
    report = memory.run("cpu", tmp_path, None, None, no_progress)
    metrics = ("forgeteval_passes", "update_first_is_current", "facts_first_holds_answer", "update_first_is_stale")
    assert [report["results"]["olvido"][name] for name in metrics] == [1, 1, 1, 0]
    assert [report["results"]["vectors"][name] for name in metrics] == [0, 0, 0, 1]
    assert any(line.startswith("| forgeteval_passes ") for line in report_lines(report))


def test_quick_products_keep_float32s_precision_and_leave_torch_as_it_was():
    import torch

    from olvido.lab.products import quick_products

    usual, values = torch.backends.mkldnn.matmul.fp32_precision, torch.randn(300, 300)
    with quick_products():
        torch.testing.assert_close(values @ values, (values.double() @ values.double()).float(), atol=1e-3, rtol=0)
    assert torch.backends.mkldnn.matmul.fp32_precision == usual
