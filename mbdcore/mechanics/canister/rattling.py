"""When loose contents rattle so long that a drop's later peaks cannot be relied on."""

_CHAOTIC_RESTITUTION = 0.7


def rattling_caution(contents_mass: float, contents_restitution: float, restitution: float) -> str:
    """Empty if there is none. A negative `contents_restitution` is the canister's own."""
    rebound = restitution if contents_restitution < 0 else contents_restitution
    if not (contents_mass and rebound > _CHAOTIC_RESTITUTION):
        return ""
    return (
        f"With a restitution of {rebound:g} the contents can rattle chaotically. Peaks after the "
        "first impact are then samples, not bounds. Supply contents_restitution."
    )
