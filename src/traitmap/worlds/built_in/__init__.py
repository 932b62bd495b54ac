"""The built-in worlds, by name."""

from traitmap.worlds.built_in import learning_tasks, temporal_biases, user_types
from traitmap.worlds.built_in.builders import WorldBuilder
from traitmap.worlds.built_in.programs import PROGRAMS

BUILT_IN: dict[str, WorldBuilder] = {
    build.__name__: build
    for build in (
        user_types.big_small,
        user_types.cliff,
        user_types.wall,
        user_types.chain,
        user_types.riverswim,
        user_types.gambler_pc,
        user_types.gambler_pf,
        user_types.cafe,
        user_types.cliff_disengage,
        user_types.cafe_three_way,
        temporal_biases.restaurant,
        temporal_biases.procrastination,
        temporal_biases.cinema,
        temporal_biases.temptation_grid,
        learning_tasks.bandit,
        learning_tasks.two_step,
    )
} | PROGRAMS
