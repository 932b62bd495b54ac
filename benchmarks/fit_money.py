"""`fit_money` on 421 real people: held-out log loss, and speed beside NumPyro's NUTS.

Usage: python benchmarks/fit_money.py CHOICES.csv [PEER_PYTHON] [--full]

CHOICES.csv is `td_bc_study` of Isaac Kinley's R package tempodisco; see docs/fit.md. The peer needs
an environment of its own, and then takes a minute or two:

    python -m venv .peers/numpyro && .peers/numpyro/bin/pip install numpyro

--full chooses among every model and rule, on the training choices alone.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import traitmap as tm
from traitmap.inference.traits import CHOICE_RULES, MONEY_MODELS

COLUMNS = {
    "amount_sooner": "val_imm",
    "amount_later": "val_del",
    "delay_later": "del",
    "chose_sooner": "imm_chosen",
}


def report_held_out_loss(choices, full):
    candidates = {"models": list(MONEY_MODELS), "rules": CHOICE_RULES} if full else {}
    models = tm.fit_money(choices, columns=COLUMNS, hold_out=5, **candidates).models
    print(models.round(4).to_string(index=False))
    print(f"Held-out log loss: {models['held_out_log_loss'][0]:.4f}")


def compare_with_nuts(choices, python):
    started = np.array([time.perf_counter(), time.process_time()])
    fit = tm.fit_money(choices, columns=COLUMNS)
    seconds = [time.perf_counter(), time.process_time()] - started
    with tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory, "nuts.npz")
        subprocess.run(
            [python, Path(__file__).with_name("fit_nuts_peer.py"), choices, output_path], check=True
        )
        peer = dict(np.load(output_path))
    print("Against one chain of NUTS, with 1,000 + 1,000 draws:")
    for clock, fit_seconds, nuts in zip(("elapsed", "CPU"), seconds, peer["seconds"], strict=True):
        speedup = nuts / fit_seconds
        print(f"  {clock} time: {fit_seconds:.1f} s against {nuts:.0f} s, or {speedup:.0f}x")
    print("Correlation of per-person means (and between the halves of NUTS):")
    means = fit.people["mean"].groupby("trait")
    rows = {t: (means.get_group(t), peer["traits"][..., axis]) for axis, t in enumerate(fit.traits)}
    # Impatience spans six orders of magnitude, so a few draws of one person decide its plain mean.
    logs = np.log(fit.draws["impatience"][0]).mean("draw")
    rows["log impatience"] = logs, np.log(rows["impatience"][1])
    for trait, (mean, draws) in rows.items():
        halves = np.corrcoef([half.mean(axis=0) for half in np.split(draws, 2)])[0, 1]
        print(f"  {trait}: {np.corrcoef(mean, draws.mean(axis=0))[0, 1]:.4f} ({halves:.4f})")


if __name__ == "__main__":
    if not (arguments := [argument for argument in sys.argv[1:] if argument != "--full"]):
        sys.exit(__doc__)
    report_held_out_loss(arguments[0], "--full" in sys.argv)
    if arguments[1:]:
        compare_with_nuts(*arguments)
