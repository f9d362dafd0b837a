import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import RECTIFY, entropies

from gmlib.probe import reductions
from gmlib.probe.kernels import sums_in_one_pass
from gmlib.probe.reductions import RECTIFIERS, sums_on_device


def finished(sums):
    return np.concatenate(reductions.entropies(sums, [sums.shape[1] - 1])[:2], axis=1)


@given(
    st.integers(1, 200),
    st.integers(1, 70),
    st.sampled_from(list(RECTIFIERS)),
    st.sampled_from([1e-9, 1, 1e9]),
)
def test_agrees_with_float64(positions, channels, rectify, scale):
    x = np.random.RandomState(0).normal(0, scale, (2, positions, channels)).astype(np.float32)
    rectified = RECTIFY[rectify](torch.from_numpy(x).double()).transpose(1, 2)
    on_cpu = sums_in_one_pass(x, list(RECTIFIERS).index(rectify), False, None)
    on_device = sums_on_device(torch.from_numpy(x).transpose(1, 2), rectify).double().numpy()
    for sums in (on_cpu, on_device):
        np.testing.assert_allclose(finished(sums), entropies(rectified), atol=3e-5)
        np.testing.assert_allclose(sums[:, :-1], rectified.sum(dim=2), rtol=1e-5)


def test_rounding_does_not_pile_up_over_a_large_constant_map():
    sums = sums_in_one_pass(np.full((1, 2**20, 3), 0.1, np.float32), 0, False, None)
    assert finished(sums)[0, 0] == pytest.approx(20, abs=1e-5)


def test_the_fused_relu_measures_before_it_overwrites():
    x, shortcut = np.random.RandomState(0).normal(size=(2, 1, 50, 19)).astype(np.float32)
    expected, after = sums_in_one_pass(x, 1, False, None), np.maximum(x + shortcut, 0)
    np.testing.assert_allclose(sums_in_one_pass(x, 1, True, shortcut), expected, rtol=1e-6)
    np.testing.assert_array_equal(x, after)


def test_bfloat16_is_read_exactly_and_written_to_the_nearest():
    x, shortcut = torch.randn(2, 1, 50, 19, generator=torch.manual_seed(0)).bfloat16()
    expected, after = sums_in_one_pass(x.float().numpy(), 0, False, None), x.float() + shortcut
    bits = (a.view(torch.uint16).numpy() for a in (x, shortcut))
    found = sums_in_one_pass(next(bits), 0, True, next(bits))
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    np.testing.assert_allclose(x.float(), after.relu(), rtol=2**-8)
