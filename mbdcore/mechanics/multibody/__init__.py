"""Systems of rigid bodies in joint coordinates, on a carrier whose motion is given.

Every kernel takes the directory `m` of the arrays that `records` describes, so one compilation
serves all mechanisms. Vectors are in the world's axes. A link's motion and wrench refer to its own
origin, which keeps rounding errors small however far the mechanism travels.
"""
