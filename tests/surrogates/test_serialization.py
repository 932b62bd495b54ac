import json
from pathlib import Path

import pytest
import safetensors

import traitmap as tm
from traitmap.results import ResultWarning
from traitmap.simulators import BUILT_IN
from traitmap.surrogates import Surrogate, evaluate, train
from traitmap.surrogates.networks.registry import ARCHITECTURES

STATE = {"sky": "dry", "noise": 0.3}
SAVED = Path(__file__).parents[1] / "saved"
VERSION_1_FILE = SAVED / "surrogate-v1.safetensors"
# The released tensor keys for `layers=1`, without the suffixes .weight and .bias.
STORED_MODULES = {
    "default": (
        "believe blocks.0.mix blocks.0.narrow blocks.0.project blocks.0.widen embed policy "
        "posterior posterior.asked posterior.given posterior.hidden "
    ),
    "anp": (
        "decoder.0 latent.encode.0 latent.read.0 noise summary.key.0 summary.mix "
        "summary.norms.0 summary.norms.1 summary.refine.0 summary.refine.2 summary.skip "
        "summary.value.0 "
    ),
    "acnp": (
        "decoder.0 noise summary.key.0 summary.mix summary.norms.0 summary.norms.1 "
        "summary.refine.0 summary.refine.2 summary.skip summary.value.0 "
    ),
    "np": ("decoder.0 latent.encode.0 latent.read.0 noise summary.encode.0 summary.read.0 "),
    "cnp": ("decoder.0 noise summary.encode.0 summary.read.0 "),
    "recurrent": (
        "action_embeddings embed policy.0 policy.2 read recurrence.bias_hh_l0 "
        "recurrence.bias_ih_l0 recurrence.weight_hh_l0 recurrence.weight_ih_l0"
    ),
    "population": ("policy.0 policy.2 "),
    "transformer": ("embed mix policy.0 project refine.0 refine.2 "),
}
STORED_MODULES |= dict.fromkeys(["maml", "reptile"], STORED_MODULES["transformer"])
# Action probabilities, and the posterior mean of the first parameter, recorded from the files.
SHIPPED_OUTPUTS = {
    "gridworld": ([0.89855, 0.00784, 0.00482, 0.00476, 0.08403], 3.989),
    "gridworld-long": ([0.64649, 0.05782, 0.20181, 0.02852, 0.06536], 5.766),
    "menu": (
        [0.19146, 0.18331, 0.12321, 0.25966, 0.07548, 0.03943, 0.08751, 0.03913, 0.00082],
        0.88,
    ),
    "two-level-menu": (
        [0.01511, 0.07385, 0.18079, 0.33063, 0.09489, 0.03207, 0.04098, 0.11171, 0.11997],
        2.404,
    ),
}


@pytest.mark.parametrize("model", sorted(ARCHITECTURES.keys() - {"assistant"}))
def test_every_model_trains_saves_and_loads(coins, model, tmp_path, tiny_options, observe_tosses):
    trained = train(coins, model=model, **tiny_options | {"updates": 3})
    trained.save(tmp_path / "model.safetensors")
    loaded = Surrogate.load(tmp_path)
    assert observe_tosses(loaded, 2, 1).predict(STATE) == observe_tosses(trained, 2, 1).predict(
        STATE
    )
    assert loaded.summary() == trained.summary()
    with safetensors.safe_open(tmp_path / "model.safetensors", "pt") as file:
        keys = file.keys()
    modules = {key.removesuffix(".weight").removesuffix(".bias") for key in keys}
    assert modules == set(STORED_MODULES[model].split())


def test_a_saved_model_of_version_1_opens(observe_tosses):
    user = observe_tosses(Surrogate.load(VERSION_1_FILE), 9, 1)
    assert user.predict(STATE)["heads"] == pytest.approx(10 / 12, abs=0.1)
    assert user.posterior().to_dict()["bias"]["mean"] == pytest.approx(10 / 12, abs=0.1)


def test_a_saved_model_of_version_2_opens():
    user = Surrogate.load(SAVED / "surrogate-v2.safetensors").new_user()
    assert user.predict("new")["finish"] == 0
    with pytest.raises(tm.InputError, match="terminal"):
        user.predict("done")


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda raw: raw[:-9], "not a saved surrogate"),
        (lambda raw: raw.replace(b'version\\": 1', b'version\\": 9'), "Upgrade traitmap"),
        (lambda raw: raw.replace(b'layers\\": 1', b'layers\\": 2'), "damaged"),
    ],
)
def test_a_damaged_file_is_rejected(corrupt, message, tmp_path):
    (file := tmp_path / "model").write_bytes(corrupt(VERSION_1_FILE.read_bytes()))
    with pytest.raises(tm.InputError, match=message):
        Surrogate.load(file)


@pytest.mark.parametrize("name", BUILT_IN)
def test_shipped_models_give_their_recorded_outputs(name):
    model, (expected_probabilities, expected_mean) = Surrogate.load(name), SHIPPED_OUTPUTS[name]
    user, feature_count = model.new_user(), len(model.vocabulary.features)
    for action in ("up", "left") if "grid" in name else ("item 2", "item 5"):
        user.observe([2] * feature_count, action)
    probabilities = list(user.predict([1] * feature_count).values())
    assert probabilities == pytest.approx(expected_probabilities, abs=1e-4)
    assert user.posterior().draws.iloc[:, 0].mean() == pytest.approx(expected_mean, rel=0.01)


def test_saving_a_loaded_model_preserves_its_header(tmp_path):
    paths = SAVED / "surrogate-v2.safetensors", tmp_path / "copy.safetensors"
    Surrogate.load(paths[0]).save(paths[1])
    original, copy = (
        json.loads(safetensors.safe_open(path, "pt").metadata()["traitmap"]) for path in paths
    )
    original["vocabulary"] |= {"is_availability_inferred": False, "lagged_columns": []}
    assert copy == {"population_table": None, "held_out": None} | original


def test_population_warnings_reach_the_saved_model_and_its_evaluation(tmp_path, tiny_options):
    warning = ResultWarning("not_converged", "The fit did not converge.", {"r_hat": 1.3})
    population = tm.Population({"discount": [0.5, 0.9]}, warnings=[warning])
    users = tm.simulators.WorldUsers("wall", population)
    model = train(users, **tiny_options)
    model.save(tmp_path / "model.safetensors")
    assert Surrogate.load(tmp_path).warnings == model.warnings
    assert warning in model.warnings
    assert evaluate(users, model, users=5).warnings == (warning,)
