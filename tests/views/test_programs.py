import traitmap as tm


def test_a_program_is_drawn_by_its_rules():
    texts = {text.get_text() for text in tm.plot(tm.load_world("exercise")).axes[0].texts}
    assert {"exercise", "when week > 1", "habit ← 0, pain ← pain + 1"} <= texts


def test_a_path_is_drawn_as_a_timeline():
    actions, habit, pain = tm.plot(tm.solve("exercise", discount=0.95, confidence=0.9)).axes
    assert [axes.get_ylabel() for axes in (actions, habit, pain)] == ["action", "habit", "pain"]
    assert actions.lines[0].get_ydata().tolist() == [0] * 12
    assert habit.lines[0].get_ydata().tolist() == [0, 1, 2, *[3] * 10]
