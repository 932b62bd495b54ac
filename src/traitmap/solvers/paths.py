"""Number the distinct intended paths that the kernels return, and their behaviors."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from traitmap.solvers.batching import Users
from traitmap.solvers.kernels.arrays import Outputs
from traitmap.worlds.behaviors import Path
from traitmap.worlds.world import World

PathsByHash = dict[int, NDArray[np.int32]]

_MIN_SEARCHED_USERS = 100  # For fewer, loops in Python are faster than NumPy's calls.


class PathRegistry:
    """The paths and behaviors that have occurred in `world`, in that order.

    Attributes:
        paths: The state-actions along each distinct path.
        behaviors: The distinct names of the paths that `classify_paths` has seen.
    """

    def __init__(self, world: World) -> None:
        self.world = world
        self.paths: list[NDArray[np.int32]] = []
        self.behaviors: list[str] = []
        self._path_id_by_hash: dict[int, int] = {}
        self._behavior_code_by_path: list[int] = []
        self._behavior_code_by_name: dict[str, int] = {}

    def build_path(self, path_id: int) -> Path:
        """Return the path with the index `path_id` in `paths`."""
        return self.world.build_path(self.paths[path_id])

    def classify_paths(self, path_ids: NDArray[np.int32]) -> NDArray[np.int32]:
        """Return the index in `behaviors` of each of `path_ids`."""
        for path_id in range(len(self._behavior_code_by_path), len(self.paths)):
            name = self.world.classify_path(self.build_path(path_id))
            if name not in self._behavior_code_by_name:
                self._behavior_code_by_name[name] = len(self.behaviors)
                self.behaviors.append(name)
            self._behavior_code_by_path.append(self._behavior_code_by_name[name])
        return np.array(self._behavior_code_by_path, np.int32)[path_ids]

    def _select_new_paths(
        self, batch: Users, paths: NDArray[np.int32], outputs: Outputs
    ) -> PathsByHash:
        """Return the distinct `paths` of converged users that have no id yet. Threads call this."""
        hashes, lengths = outputs.path_hashes[batch], outputs.path_lengths[batch]
        indices: Iterable[int] = range(len(batch))
        if len(batch) >= _MIN_SEARCHED_USERS:
            changes = np.flatnonzero((hashes[1:] != hashes[:-1]) | (lengths[1:] != lengths[:-1]))
            rows = np.append(0, changes + 1)
            indices, hashes, lengths = rows.tolist(), hashes[rows], lengths[rows]
        new_paths: PathsByHash = {}
        for key, index, length in zip(hashes.tolist(), indices, lengths.tolist(), strict=True):
            if length >= 0 and key not in self._path_id_by_hash and key not in new_paths:
                new_paths[key] = paths[index, :length].copy()
        return new_paths

    def _add_paths(self, new_paths: PathsByHash) -> None:
        for key, path in new_paths.items():
            if self._path_id_by_hash.setdefault(key, len(self.paths)) == len(self.paths):
                self.paths.append(path)

    def _find_path_ids(self, hashes: NDArray[np.uint64]) -> NDArray[np.int32]:
        if len(hashes) < _MIN_SEARCHED_USERS + len(self.paths):
            return np.fromiter(map(self._path_id_by_hash.get, hashes.tolist()), np.int32)
        known_hashes = np.fromiter(self._path_id_by_hash, np.uint64, len(self.paths))
        order = np.argsort(known_hashes).astype(np.int32)
        return order[np.searchsorted(known_hashes[order], hashes)]
