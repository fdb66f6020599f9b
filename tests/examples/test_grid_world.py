import runpy

import pytest

from examples import grid_world
from examples.grid_world import CELLS, STARTS, GridWorld, Move, make_env, q_learning, route


def distances_from(tile):
    """Search the map breadth first, with no use of the environment."""
    frontier = [cell for cell in CELLS if CELLS[cell] == tile]
    distances = dict.fromkeys(frontier, 0)
    for row, column in frontier:
        for cell in (row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1):
            if CELLS.get(cell, "#") != "#" and cell not in distances:
                distances[cell] = distances[row, column] + 1
                frontier.append(cell)
    return distances


@pytest.mark.parametrize("seed", [0, 1])
def test_q_learning_finds_a_shortest_route_from_every_start(seed):
    policy = q_learning(make_env(), seed=seed)
    to_key = distances_from("K")
    key_to_door = next(to_key[cell] for cell in CELLS if CELLS[cell] == "D")
    assert [len(route(policy, start)) for start in STARTS] == [
        to_key[start] + key_to_door for start in STARTS
    ]


def test_the_door_stays_shut_without_the_key():
    assert route(lambda position: Move.UP, (1, 4)) is None


def test_it_draws_itself():
    env = GridWorld("ansi")
    env.reset(options={"start": (2, 0)})
    assert env.render() == "..#.D\n.....\n@#.#.\n.#K.."


def test_the_program_runs(capsys):
    runpy.run_path(grid_world.__file__, run_name="__main__")
    assert "Solved from 14 of 14 starts" in capsys.readouterr().out
