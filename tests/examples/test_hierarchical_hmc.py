import pytest


@pytest.mark.slow
def test_the_draws_follow_the_exact_posterior(run):
    number = run("hierarchical_hmc", "--draws", 500, picture="hierarchical-hmc.png")
    assert number("accepted") > 0.8
    assert number("exact spread") == pytest.approx(3.6, abs=0.05)
    assert number("sampled spread") == pytest.approx(number("exact spread"), abs=0.2)
    assert number("mean effect") == pytest.approx(4.4, abs=0.2)
