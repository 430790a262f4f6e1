"""A humanoid's upper body of 40 joints, which tests and benchmarks share.

Its masses run from 14 kg to 8 g. Damping and dry friction are those of geared joints, and are as
large beside the light links' inertias as in published URDFs: a fingertip's speed decays in 20 µs.
"""

import numpy as np

X, Y, Z = np.eye(3)
# Each joint's name, axis, link vector, mass, radius, damping, friction and limits.
TORSO = [
    ("waist_yaw", Z, (0, 0, 0.08), 4.0, 0.09, 8.0, 3.0, -1.2, 1.2),
    ("waist_roll", X, (0, 0, 0.06), 2.5, 0.07, 8.0, 2.0, -0.3, 0.3),
    ("waist_pitch", Y, (0.03, 0.01, 0.38), 14.0, 0.14, 8.0, 2.0, -0.2, 0.7),
]
HEAD = [
    ("neck_yaw", Z, (0, 0, 0.05), 0.4, 0.03, 0.5, 0.1, -1.3, 1.3),
    ("neck_roll", X, (0, 0, 0.03), 0.2, 0.025, 0.5, 0.1, -0.4, 0.4),
    ("neck_pitch", Y, (0.04, 0, 0.18), 1.8, 0.08, 0.5, 0.1, -0.5, 0.6),
]
ARM = [
    ("shoulder_pitch", Y, (0, 0.07, 0), 1.8, 0.05, 1.0, 1.0, -2.0, 0.6),
    ("shoulder_roll", Z, (0.06, 0, 0), 1.2, 0.045, 1.0, 1.0, -0.2, 1.5),
    ("shoulder_yaw", X, (0.24, 0.03, 0), 2.0, 0.045, 1.0, 0.5, -0.9, 0.9),
    ("elbow", Y, (0.08, 0.02, 0.05), 0.9, 0.04, 0.5, 0.5, -1.6, 0.3),
    ("forearm", X, (0.15, 0.03, 0.02), 0.7, 0.035, 0.1, 0.1, -1.5, 1.5),
    ("wrist_pitch", Y, (0.02, 0, 0), 0.12, 0.02, 0.1, 0.05, -0.9, 0.2),
    ("wrist_yaw", Z, (0.08, 0.02, 0), 0.35, 0.03, 0.1, 0.05, -0.3, 0.3),
]
FINGER = [
    ("1", Y, (0.04, 0, 0.02), 0.03, 0.009, 0.01, 0.001, -1.2, 0.1),
    ("2", Y, (0.025, 0, 0.015), 0.015, 0.008, 0.01, 0.0005, -1.4, 0.1),
    ("3", Y, (0.015, 0, 0.015), 0.008, 0.007, 0.05, 0.0002, -1.0, 0.02),
]
THUMB = [("0", X, (0.01, -0.02, 0), 0.04, 0.01, 0.02, 0.002, -0.2, 0.2), *FINGER]


def _words(values):
    return " ".join(f"{value:.12g}" for value in values)


def _chain(rows, parent, place, prefix="", side=1):
    """The URDF of solid cylinders in a row, its last link, and where that ends."""
    text, mirror = "", np.array([1, side, 1])
    for name, axis, vector, mass, radius, damping, friction, lower, upper in rows:
        name, vector = prefix + name, mirror * vector
        length = np.linalg.norm(vector)
        across, along = mass * (radius**2 / 4 + length**2 / 12), mass * radius**2 / 2
        inertia = across * np.eye(3) + (along - across) * np.outer(vector, vector) / length**2
        moments = " ".join(
            f'i{"xyz"[a]}{"xyz"[b]}="{inertia[a, b]:.12g}"' for a in range(3) for b in range(a, 3)
        )
        text += f"""
            <link name="{name}_link"><inertial><origin xyz="{_words(vector / 2)}"/>
            <mass value="{mass}"/><inertia {moments}/></inertial></link>
            <joint name="{name}" type="revolute"><origin xyz="{_words(mirror * place)}"/>
            <parent link="{parent}"/><child link="{name}_link"/>
            <axis xyz="{_words(side * mirror * axis)}"/>
            <dynamics damping="{damping}" friction="{friction}"/>
            <limit lower="{lower}" upper="{upper}" effort="100" velocity="10"/></joint>"""
        parent, place = f"{name}_link", mirror * vector
    return text, parent, place


def humanoid():
    """The URDF. It starts upright on a pedestal, with its arms held out in front."""
    text, chest, top = _chain(TORSO, "pedestal", Z)
    text += _chain(HEAD, chest, top)[0]
    for prefix, side in (("left_", 1), ("right_", -1)):
        arm, palm, end = _chain(ARM, chest, (0.02, 0.15, 0.32), prefix, side)
        text += arm + _chain(THUMB, palm, end / 2, f"{prefix}thumb_", side)[0]
        for finger, shift in (("index_", -0.015), ("middle_", 0.015)):
            text += _chain(FINGER, palm, end + shift * Y, prefix + finger, side)[0]
    return f'<robot name="humanoid"><link name="pedestal"/>{text}</robot>'
