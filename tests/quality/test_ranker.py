import numpy as np
import pytest
from sklearn.preprocessing import PolynomialFeatures

from faceage.quality.rqs import Ranker, quadratic, rank_weights


def test_five_outputs_give_the_21_terms_of_a_quadratic():
    outputs = np.random.default_rng(0).normal(size=(4, 5))
    assert quadratic(outputs).shape == (4, 21)
    assert quadratic(outputs) == pytest.approx(PolynomialFeatures(2).fit_transform(outputs))


def test_the_weight_minimizes_the_stated_loss():
    # Every pair differs by 2 SD, and (1 - 2 w)^2 + w^2 is least at w = 2 / 5.
    tiers = np.arange(20) % 2
    weights = rank_weights(10.0 * tiers[:, None], tiers, 1, np.random.default_rng(0))
    assert weights == pytest.approx([0.4 / 5, -0.4], rel=1e-3)


def test_the_second_level_trusts_the_feature_that_orders_unseen_rows():
    rng, tiers = np.random.default_rng(0), np.arange(150) % 3

    def features():
        signal = rng.normal(tiers[:, None], 0.1)
        return {"noise": rng.normal(size=(150, 100)), "signal": signal}

    quality = Ranker.fit(features(), tiers, np.arange(150) // 3, seed=0)(features())
    assert quality[tiers == 0].max() < quality[tiers == 1].min()
    assert quality[tiers == 1].max() < quality[tiers == 2].min()
