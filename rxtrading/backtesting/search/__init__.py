"""What `sweep` and `walk_forward` share: a grid of strategies, run together on sorted bars."""
