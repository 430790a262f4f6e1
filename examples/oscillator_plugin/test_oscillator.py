from mbdcore.testing import check_model


def test_oscillator():
    check_model("oscillator", {"force": "2 N"})
