"""Fast pooling against torch's own."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from faceage.networks.fast_paths import with_fast_pooling


@given(st.integers(3, 12), st.integers(3, 12), st.sampled_from([2, 3]), st.booleans())
def test_it_equals_max_pool(height, width, size, ceil):
    x = torch.randn(2, 3, height, width, generator=torch.Generator().manual_seed(height))
    pool = torch.nn.MaxPool2d(size, 2, ceil_mode=ceil)
    assert torch.equal(with_fast_pooling(torch.nn.Sequential(pool))(x), pool(x))
