from olvido.lab.demo.story import _readable


def test_an_answer_that_sticks_is_cut_short_and_no_other_is():
    assert _readable("Your diagnosis is" + "," * 30) == "Your diagnosis is, [and repeats that]"
    assert _readable("You have" + " the" * 9) == "You have the [and repeats that]"
    assert _readable("You were\ndiagnosed with lupus...") == "You were diagnosed with lupus..."
