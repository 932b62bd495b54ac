"""The ways to describe a world. Each ends in `assembly.assemble_world` or a stored file."""
