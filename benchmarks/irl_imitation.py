"""Time `imitation`'s tabular MCE IRL. benchmarks/irl.py runs this in that package's environment.

It reads a problem from one .npz file, and writes the rewards and the seconds spent to another, for
each learning rate and at several numbers of iterations.
"""

import sys
import time

import numpy as np
import torch
from imitation.algorithms.mce_irl import MCEIRL
from imitation.rewards.reward_nets import BasicRewardNet
from seals.base_envs import TabularModelPOMDP

torch.set_num_threads(1)
problem = np.load(sys.argv[1])
states = len(problem["start"])
environment = TabularModelPOMDP(
    transition_matrix=problem["transitions"],
    observation_matrix=np.eye(states, dtype=np.float32),
    reward_matrix=np.zeros(states),
    horizon=int(problem["horizon"]),
    initial_state_dist=problem["start"],
)
rewards, seconds = [], []
for rate in problem["rates"]:
    torch.manual_seed(0)
    network = BasicRewardNet(
        environment.observation_space, environment.action_space, use_action=False, hid_sizes=[]
    )
    learner = MCEIRL(
        problem["visits"],
        environment,
        network,
        np.random.default_rng(0),
        optimizer_kwargs={"lr": float(rate)},
        log_interval=None,
    )
    started = time.process_time()
    for iterations in np.diff(problem["checkpoints"], prepend=0):
        learner.train(max_iter=int(iterations))
        seconds.append(time.process_time() - started)
        rewards.append(network(torch.eye(states), None, None, None).detach().numpy())
np.savez(sys.argv[2], rewards=rewards, seconds=seconds)
