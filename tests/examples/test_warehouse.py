"""The warehouse robot, whose spaces come from its type parameters."""

import fehu_py as fh
from examples import warehouse


def test_the_courier_delivers(capsys):
    warehouse.main()
    printed = capsys.readouterr().out
    assert "Refused: Move.dx: 3.0 is above the upper bound 1.0" in printed
    assert "{'Say': {'text': 'Hello, world.', 'urgent': False}}" in printed
    assert printed.endswith("for a reward of 1.0.\n")


def test_the_checker_finds_nothing():
    report = fh.testing.check_env(warehouse.Warehouse(), episodes=3)
    assert report.ok, str(report)
