"""Commands take their options from the API, and translate its messages."""

import inspect
import json
import subprocess
import sys
from operator import attrgetter
from pathlib import Path

import pytest

import traitmap as tm
from traitmap.cli import commands
from traitmap.cli.app import build_app
from traitmap.cli.translation import translate_message, use_flags

RELEASED_FLAGS = json.loads(Path(__file__).with_name("released_flags.json").read_text())


def list_command_modules():
    build_app(None)
    modules = [module for name, module in sys.modules.items() if name.startswith(commands.__name__)]
    return [module for module in modules if hasattr(module, "run_command")]


@pytest.mark.parametrize("command", RELEASED_FLAGS)
def test_released_flags_exist(cli, command):
    help_words = cli(*command.split(), "--help").split()
    assert set(RELEASED_FLAGS[command].split()) - set(help_words) == set()


def test_options_have_the_api_default_and_a_description():
    build_app("trial"), build_app("surrogate")
    for module in list_command_modules():
        api = module.run_command.api
        parameters = inspect.signature(attrgetter(api.name)(tm)).parameters
        for option in module.run_command.options:
            default = parameters[option.name].default
            assert api.is_required(option.name) == (default is inspect.Parameter.empty)
            assert api.is_required(option.name) or api.get_default(option.name) == default
            assert api.descriptions.get(option.name), f"{api.name}: {option.name}"


def test_help_shows_the_api_default(cli):
    default = inspect.signature(tm.trials.power).parameters["runs"].default
    assert f"[default: {default}]" in " ".join(
        cli("trial", "power", "--help").replace("│", "").split()
    )


def test_help_imports_no_numerical_library():
    code = (
        "import sys; from traitmap.cli.app import main\n"
        f"for command in {['', *RELEASED_FLAGS]}: main([*command.split(), '--help'])\n"
        "sys.exit(bool({'numpy', 'numba', 'pandas', 'matplotlib'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("`horizon`", "--horizon"),
        ("`horizon=20`", "--horizon 20"),
        ("`force=True`", "--force"),
        ('`method="bias-aware"`', "--method bias-aware"),
        (
            '`columns={"person": NAME, "delay": "in days"}`',
            "--column person=NAME --column 'delay=in days'",
        ),
        ('`vary={"width": (3, 8)}`', "--vary width=3:8"),
        ('`vary={"width": [3, 8]}`', "--vary width=3,8"),
        ("`burden=1, horizon=5`", "--set burden=1 --horizon 5"),
        ("`burden=[1, 2]`", "--set 'burden=[1,2]'"),
        ('`rationality=float("inf")`', "--set rationality=inf"),
        ("`discount=(0.4, 0.99)`", "--x discount=0.4:0.99"),
        ("`burden`", "`burden`"),
        ("`horizon==`", "`horizon==`"),
        ("horizon=20", "horizon=20"),
    ],
)
def test_parameter_references_become_flags(reference, expected):
    flags = {name: f"--{name}" for name in ("horizon", "force", "method", "vary", "set", "x")}
    with use_flags(flags | {"columns": "--column"}):
        assert translate_message(f"Give {reference}.") == f"Give {expected}."


def test_a_command_without_the_flag_keeps_the_python_name():
    with use_flags({"force": "--force"}):
        assert translate_message("Give `horizon=20`.") == "Give `horizon=20`."


def test_python_and_the_command_line_each_get_their_spelling(cli):
    with pytest.raises(tm.InputError, match=r"`horizon=\d+`"):
        tm.solve("chain", discount=1)
    assert "--horizon " in cli("solve", "chain", "--set", "discount=1", status=2)


@pytest.mark.parametrize("command", ["simulate chain", "coach chain --to exercise", "trial"])
def test_a_setting_cannot_shadow_an_argument(cli, command):
    assert "is an argument" in cli(*command.split(), "--set", "seed=1", status=2)
