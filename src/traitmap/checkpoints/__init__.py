"""Store the results of unfinished jobs, under a key that changes with their code and inputs."""

from traitmap.checkpoints.fingerprint import compute_fingerprint
from traitmap.checkpoints.sources import track_input_files
from traitmap.checkpoints.store import Checkpoint, remove_checkpoints

__all__ = ["Checkpoint", "compute_fingerprint", "remove_checkpoints", "track_input_files"]
