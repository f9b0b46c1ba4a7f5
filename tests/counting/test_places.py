"""Who crosses a line, and who visits a zone."""

import numpy as np
import pytest
import supervision
from hypothesis import given
from hypothesis import strategies as st

from plsdet_torch.counting import Line, Paths, Plan, Zone, count
from tests.walks import along, tracks

DOOR = Line((300, 100), (300, 400))
ROOM = Zone(((200, 100), (400, 100), (400, 400), (200, 400)))
LINGERING = [292, 308] * 20


def crossed(*people, line=DOOR):
    inward = line.crossings(Paths.of(tracks(*people))).inward
    return int(inward.sum()), int((~inward).sum())


def dwell(*people, zone=ROOM):
    return zone.visits(Paths.of(tracks(*people))).dwell.round(6).tolist()


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ([250, 350], (1, 0)),
        ([350, 300, 300, 250], (0, 1)),
        ([250, 350, 250, 350], (2, 1)),
        ([250, *LINGERING, 350], (1, 0)),
        ([250, *LINGERING, 250], (0, 0)),
        ([250, *LINGERING], (1, 0)),
        ([295, 310, 350], (1, 0)),
        (LINGERING, (0, 0)),
        ([250, *[None] * 30, 350], (1, 0)),
        ([250, *[None] * 200, 350], (0, 0)),
        ([20, *[None] * 30, 630], (0, 0)),
    ],
    ids=[
        *("in", "out by way of the line", "to and fro", "lingers", "turns back"),
        *(
            "lost on the line",
            "found on the line",
            "only stands",
            "hidden",
            "long gone",
            "went round",
        ),
    ],
)
def test_crossings(columns, expected):
    assert crossed(along(columns)) == expected


def test_one_persons_end_and_the_next_ones_start_are_no_crossing():
    assert crossed(along([200, 250]), along([350, 400])) == (0, 0)


def test_feet_must_pass_between_the_lines_ends():
    assert crossed(along([250, 350], row=420)) == (0, 0)  # Though the body does.
    assert crossed([(250, 380), (450, 440)]) == (1, 0)
    assert crossed([(150, 380), (350, 440)]) == (0, 0)


def test_feet_below_the_picture_count_at_its_edge():
    walk = along([250, 350], row=520)
    assert crossed(walk, line=Line((300, 0), (300, 479))) == (1, 0)
    assert dwell(walk, zone=Zone(((0, 0), (640, 0), (640, 480), (0, 480)))) == [0.2]


@pytest.mark.parametrize("ends", [(300, 0, 340, 480), (340, 480, 300, 0), (0, 200, 640, 280)])
def test_directions_are_supervisions(ends):
    walk = [(200, 400), (440, 120)]
    theirs = supervision.LineZone(
        supervision.Point(*ends[:2]),
        supervision.Point(*ends[2:]),
        triggering_anchors=[supervision.Position.BOTTOM_CENTER],
    )
    for box in tracks(walk).boxes:
        theirs.trigger(supervision.Detections(box[None], tracker_id=np.array([1])))
    ours = crossed(walk, line=Line(ends[:2], ends[2:]))
    assert ours == (theirs.in_count, theirs.out_count) != (0, 0)


@given(st.lists(st.lists(st.integers(270, 330), max_size=30), min_size=1, max_size=4))
def test_crossings_are_those_of_a_plain_loop(walks):
    expected = [0, 0]
    for walk in walks:
        clear = [column for column in walk if abs(column - 300) > 20]
        sides = [column > 300 for column in (walk[0], *clear, walk[-1])] if clear else []
        for before, after in zip(sides, sides[1:], strict=False):  # noqa: RUF007
            expected[before] += before != after
    assert crossed(*map(along, walks)) == tuple(expected)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ([100, *[300] * 20, 500], [2]),
        ([300] * 10 + [500] + [300] * 5, [1, 0.5]),
        ([100, *[195, 205] * 10, 100], [1]),
        ([300, *[None] * 28, 300], [3]),
        ([300, *[None] * 200, 300], [0.1, 0.1]),
        ([100, 150], []),
    ],
    ids=["through", "twice", "on the edge", "hidden", "long gone", "never"],
)
def test_visits(columns, expected):
    assert dwell(along(columns)) == expected


def test_a_zone_may_be_concave_and_run_either_way():
    corners = (100, 100), (500, 100), (500, 400), (400, 400), (300, 150), (200, 400), (100, 400)
    for zone in Zone(corners), Zone(corners[::-1]), Zone((*corners, corners[0])):
        assert dwell(along([150, 300, 450, 450], row=380), zone=zone) == [0.1, 0.2]


def test_intervals_worked_by_hand():
    first = along([250] * 15 + [350] * 10)
    second = along([None] * 18 + [500, 250, 100])
    counts = count(Paths.of(tracks(first, second)), Plan({"a": DOOR}, {"b": ROOM}, every=1))
    assert [list(row.values()) for row in counts.intervals] == [
        [0, 1, 1, 1, 1, 0, 0, 1, 1, 2.5, 2.5],
        [1, 2, 1.2, 2, 2, 1, 1, 1, 1, 0.1, 0.1],
        [2, 2.5, 1.2, 2, 2, 0, 0, 0, 0, None, None],
    ]
    assert counts.people == 2


def test_a_clock_that_starts_again_runs_on():
    results = tracks(along([300] * 20))
    results.times.update({frame: (frame - 10) / 10 for frame in range(10, 20)})
    assert ROOM.visits(Paths.of(results)).dwell.tolist() == pytest.approx([2])


def test_an_interval_that_nobody_searched_has_no_row():
    results = tracks(along([300] * 20))
    results.times.update({frame: 3600 + frame / 10 for frame in range(10, 20)})
    rows = count(Paths.of(results), Plan(every=60)).intervals
    assert [(row["start"], row["present_mean"]) for row in rows] == [(0, 1), (3600, 1)]
