import pytest

from olvido.language.payloads import edited


def blank(text, is_data):
    return text.replace("vancorex", "")


@pytest.mark.parametrize("field", ["summary", "detail", "status", "data", "name", "case_id"])
def test_a_sentence_is_text_under_a_name_that_a_label_may_have(field):
    assert edited({field: "allergic to vancorex"}, blank) == {field: "allergic to "}
    assert edited({field: "vancorex_1"}, blank) == {field: "vancorex_1"}


def test_what_must_match_exactly_is_left_alone():
    request = {"stop": ["no more vancorex"], "model": "my vancorex model"}
    assert edited(request, blank) == request
