"""The standalone policy that a trial exports, and its stored format."""
