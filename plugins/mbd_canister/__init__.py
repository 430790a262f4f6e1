"""A canister that hangs from a sling, falls, and strikes the ground."""
