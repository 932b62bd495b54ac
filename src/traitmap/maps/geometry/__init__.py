"""Turn traced lines into regions, curves and a plane graph."""
