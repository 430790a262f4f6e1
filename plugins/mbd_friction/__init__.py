"""Rotational friction: the bare law, and a joint that integrates it."""
