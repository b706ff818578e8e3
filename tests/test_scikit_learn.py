import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import phuber_jax as ph

pytestmark = pytest.mark.slow


@parametrize_with_checks([ph.PHuberRegressor(progress=False)])
def test_estimator_checks(estimator, check, unoptimised):
    check(estimator)
