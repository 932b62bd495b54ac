import numpy as np
import pandas as pd
import pytest

from traitmap.errors import InputError
from traitmap.logs import read_money_log
from traitmap.logs.money.kirby import OFFERS

# The published rates at indifference, each with its small, medium and large item.
ITEMS_BY_RATE = {
    0.00016: [13, 1, 9],
    0.0004: [20, 6, 17],
    0.001: [26, 24, 12],
    0.0025: [22, 16, 15],
    0.006: [3, 10, 2],
    0.016: [18, 21, 25],
    0.041: [5, 14, 23],
    0.1: [7, 8, 19],
    0.25: [11, 27, 4],
}
RATES = pd.Series({item: rate for rate, items in ITEMS_BY_RATE.items() for item in items})


def build_answers():
    rows = [(p, i, int(RATES[i] > k)) for p, k in enumerate([0.002, 0.02]) for i in range(1, 28)]
    return pd.DataFrame(rows, columns=["person", "item", "choice"])


def test_the_offers_imply_the_published_rates():
    rates = (OFFERS["amount_later"] / OFFERS["amount_sooner"] - 1) / OFFERS["delay_later"]
    np.testing.assert_allclose(rates, RATES.sort_index(), rtol=0.04)


@pytest.mark.parametrize("layout", ["long", "wide", "from 1", "sooner"])
def test_items_equal_their_offers(layout):
    answers, columns = build_answers(), {}
    expected = read_money_log(answers.join(OFFERS, "item"), {})
    if layout == "wide":
        answers = answers.pivot(index="person", columns="item", values="choice").add_prefix("MCQ_")
    elif layout == "from 1":
        answers["choice"] += 1
    elif layout == "sooner":
        answers["choice"], columns = 1 - answers["choice"], {"chose_sooner": "choice"}
    log = read_money_log(answers, columns)
    assert log.questions.equals(expected.questions)
    assert (log.question == expected.question).all()
    assert (log.action == expected.action).all()


def test_reversed_codes_other_forms_and_repeats_are_rejected():
    answers = build_answers()
    for frame, message in [
        (answers.assign(choice=1 - answers["choice"]), "look reversed"),
        (answers.query("item <= 21"), "stops at item 21"),
        (answers.assign(item=answers["item"] - 1), "'0' is no item"),
        (pd.concat([answers, answers[:1]]), "row 55 repeats"),
    ]:
        with pytest.raises(InputError, match=message):
            read_money_log(frame, {})


def test_indifference_points_are_amounts_or_proportions():
    points = pd.DataFrame({"id": 1, "delay": [7, 30, 90], "indifference": [0.9, None, 0.5]})
    log = read_money_log(points, {})
    assert (log.delay.tolist(), log.indifference.tolist()) == ([7, 90], [0.9, 0.5])
    assert log.serialize_exclusions()["excluded_rows"] == {"without an answer": 1}
    amounts = points.assign(indifference=100 * points["indifference"])
    for frame in (points, amounts):
        assert read_money_log(frame.assign(amount_later=100), {}).indifference.tolist() == [90, 50]
    with pytest.raises(InputError, match="add a column 'amount_later'"):
        read_money_log(amounts, {})
