import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from lucc_perception.geometry.rotations import euler_matrix, quaternion_matrix, quaternion_of


@given(st.tuples(*[st.floats(-180, 180)] * 3))
@example((0, 0, 0))
@example((180, 0, 0))
def test_angles_matrices_and_quaternions_agree_with_scipy(angles):
    expected = Rotation.from_euler("ZYX", angles, degrees=True).as_matrix()
    assert euler_matrix(*angles) == pytest.approx(expected, abs=1e-9)
    turn = quaternion_of(expected)
    assert Rotation.from_quat(turn).as_matrix() == pytest.approx(expected, abs=1e-4)
    assert quaternion_matrix(*3 * turn) == pytest.approx(expected, abs=1e-4)
