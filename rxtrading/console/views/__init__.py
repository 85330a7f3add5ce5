"""The parts of a frame. Each draws on a canvas."""
