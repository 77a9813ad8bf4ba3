import pytest


@pytest.mark.slow
def test_diffusion_draws_the_digits_that_it_is_asked_for(run):
    number = run("diffusion", "--steps", 300, picture="diffusion.png")
    assert number("the digit asked for") > 85
    assert 0.7 < number("distance to that image") / number("from a test image") < 1.4  # neither copies nor noise
