"""The colours, dashes and markers of rows."""

from hypothesis import given
from hypothesis import strategies as st

from capbench_tracking.plots.line_styles import line_styles
from made_up import AWKWARD_LABELS


def looks_in_grey(styles, names):
    return {(styles[name]["linestyle"], styles[name]["marker"]) for name in names}


def test_a_policy_keeps_its_style_and_no_two_look_alike_in_grey():
    built_in = ["cap-ts", "pc-capul", "pc-capul-old", "orch", "mp-se-sa", "uniform"]
    names = [*built_in, *AWKWARD_LABELS]
    styles = line_styles([names])
    assert len(looks_in_grey(styles, names)) == len(names)
    for name in built_in:
        assert line_styles([[name]])[name] == styles[name]
    assert line_styles([["Mine"]])["Mine"] == line_styles([["Mine"], names])["Mine"]


@given(st.lists(st.sets(st.text("abcdef", max_size=3), max_size=16), min_size=1, max_size=3))
def test_the_rows_of_a_figure_differ_in_grey(groups):
    styles = line_styles(groups)
    for group in groups:
        assert len(looks_in_grey(styles, group)) == len(group)
    few = sorted(groups[0])[:10]
    for key in ("color", "linestyle", "marker"):
        assert len({style[key] for style in line_styles([few]).values()}) == len(few)
