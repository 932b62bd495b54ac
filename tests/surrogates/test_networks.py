import numpy as np
import pytest
import torch

from traitmap.simulators import sample
from traitmap.surrogates import LiveUser
from traitmap.surrogates.encoding.batches import EncodedHistories
from traitmap.surrogates.encoding.vocabulary import Vocabulary
from traitmap.surrogates.networks.layers import apply_causal_attention
from traitmap.surrogates.networks.muon import orthogonalize_matrices
from traitmap.surrogates.networks.registry import ARCHITECTURES

POLICY_MODELS = [name for name in ARCHITECTURES if name != "assistant"]
ACTION_CONDITIONED_MODELS = [
    name for name in POLICY_MODELS if name not in ("population", "transformer")
]


@pytest.fixture(scope="module")
def data(coins):
    histories = sample(coins, 2)
    vocabulary = Vocabulary.from_histories(histories)
    ((_, _, batch),) = EncodedHistories(histories, vocabulary).iter_batches(np.arange(2))
    return histories, vocabulary, batch


def build_random_network(name, vocabulary, window=12):
    """Random weights throughout, since layers that start at zero would hide a leak."""
    torch.manual_seed(0)
    network = ARCHITECTURES[name](vocabulary, window, width=32, layers=2)
    for weight in network.parameters():
        weight.data += torch.randn_like(weight) / 20
    return network


@pytest.mark.parametrize("name", POLICY_MODELS)
def test_no_prediction_depends_on_the_current_action_or_a_later_step(name, data):
    _, vocabulary, batch = data
    network, requested = build_random_network(name, vocabulary), batch.mask & (batch.steps == 1)
    states, actions = batch.states.clone(), batch.actions.clone()
    states[:, 6:], actions[:, 5:] = 1 - states[:, 6:], 1 - actions[:, 5:]
    with torch.no_grad():
        before = network.predict(batch, requested)
        after = network.predict(batch._replace(states=states, actions=actions), requested)
    assert torch.equal(before[:, :6], after[:, :6])
    assert not torch.allclose(before[:, 9], after[:, 9])


@pytest.mark.parametrize("name", ACTION_CONDITIONED_MODELS)
def test_predictions_depend_on_earlier_actions(name, data):
    _, vocabulary, batch = data
    network, requested = (
        build_random_network(name, vocabulary),
        batch.mask & (batch.mask.cumsum(1) == 6),
    )
    with torch.no_grad():
        before = network.predict(batch, requested)[requested]
        after = network.predict(batch._replace(actions=1 - batch.actions), requested)[requested]
    assert not torch.allclose(before, after)


@pytest.mark.parametrize("name", ["default", "anp", "acnp", "np", "cnp"])
def test_gradients_reach_present_and_earlier_states(name, data):
    _, vocabulary, batch = data
    network, states = (
        build_random_network(name, vocabulary).double(),
        batch.states.double().requires_grad_(),
    )

    def predict_first_action(states):
        return network(batch._replace(states=states))[0, 5, 0]

    (gradients,) = torch.autograd.grad(predict_first_action(states), states)
    for time in (2, 5):
        perturbation = torch.zeros_like(states)
        perturbation[0, time, 1] = 1e-6
        difference = (
            predict_first_action(states + perturbation)
            - predict_first_action(states - perturbation)
        ).item() / 2e-6
        assert difference != 0
        assert gradients[0, time, 1].item() == pytest.approx(difference, rel=1e-3)
    assert not gradients[0, 6:].any()


@pytest.mark.parametrize("window", [3, 12])
@pytest.mark.parametrize("name", [name for name in POLICY_MODELS if name != "reptile"])
def test_live_predictions_equal_a_pass_over_the_history(name, window, data):
    histories, vocabulary, batch = data
    network = build_random_network(name, vocabulary, window)
    requested = batch.mask & (batch.mask.cumsum(1) % 5 == 1)
    with torch.no_grad():
        expected = network.predict(batch, requested)[0].exp().numpy()
    user = LiveUser(network, vocabulary)
    for time, row in histories.log.query("person == 0").iterrows():
        if row["step"] == 0:
            user.new_episode()
        if requested[0, time]:
            assert list(user.predict(row).values()) == pytest.approx(expected[time], abs=1e-5)
            user.predict({"sky": "wet", "noise": 9})  # Must not change the history.
        user.observe(row, row["action"])


def test_chunked_attention_equals_the_formula():
    torch.manual_seed(0)
    queries, keys, values = torch.randn(3, 1, 600, 4)
    age = torch.arange(600)[:, None] - torch.arange(600)
    scores = (queries @ keys.mT / 2 - 0.1 * age).masked_fill((age < 0) | (age >= 50), -torch.inf)
    actual = apply_causal_attention(queries, keys, values, torch.tensor([0.1]), 50)
    torch.testing.assert_close(actual, scores.softmax(-1) @ values)


def test_orthogonalization_equalizes_singular_values():
    torch.manual_seed(0)
    uneven = torch.randn(2, 8, 32) * torch.logspace(0, -1.5, 8)[:, None]
    assert torch.linalg.svdvals(orthogonalize_matrices(uneven)).numpy() == pytest.approx(
        0.9, abs=0.35
    )


def test_a_meta_learners_gradient_is_that_of_its_fine_tuned_prediction(data):
    user = LiveUser(build_random_network("maml", data[1]), data[1])
    for noise in (0.1, -0.4, 0.9):
        user.observe(("wet", noise), "heads")
    low, high = (user.predict(("dry", noise))["heads"] for noise in (0.299, 0.301))
    actual = user.gradient(("dry", 0.3), "heads")["noise"]
    assert actual == pytest.approx((high - low) / 0.002, rel=0.05)
