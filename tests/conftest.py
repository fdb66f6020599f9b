"""Property tests draw the same examples on every run, and nothing times them."""

from hypothesis import HealthCheck, settings

settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
# For a long hunt: pytest --hypothesis-profile=long
settings.register_profile(
    "long", settings.get_profile("repeatable"), derandomize=False, max_examples=1500
)
settings.load_profile("repeatable")
