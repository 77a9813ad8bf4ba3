import pytest


@pytest.mark.slow
def test_it_learns_the_swing_as_well_as_it_was_measured(run):
    printed = run("neural_ode", picture="neural-ode.png")
    assert printed("error along the whole path:") < 1.5 * 0.03
