"""The network architectures. To add one, subclass `Network` and list it in `registry`."""
