import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plsdet_torch import InputError
from plsdet_torch.data.results import read_results
from plsdet_torch.data.tables import Table
from plsdet_torch.data.text import Notes
from tests.labelled import LEFT, RIGHT, boxes_of, mot_rows, write_files
from tests.media import write_text

# Each says that LEFT is in the third frame.
TABLES = {
    "mot": "3,-1,11,21,40,100,0.5,-1,-1,-1",
    "caltech": "3 11 21 40 100 0.5",
    "mot's header": "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n3,7,11,21,40,100,.5,1,2,3",
    "corners": "frame,id,x1,y1,x2,y2,score\n3,7,11,21,51,121,0.5",
    "corners from 0": "Frame;X0;Y0;X1;Y1;Confidence\n3;11;21;51;121;0.5",
    "centres": "frame,cx,cy,w,h,conf\n3,31,71,40,100,0.5",
    "any order": "score,y_max,x_max,y_min,x_min,Frame No.\n0.5,121,51,21,11,3",
    "the image's size": "frame,width,height,xmin,ymin,xmax,ymax,score\n3,640,480,11,21,51,121,.5",
    "prefixes": "frame,bbox_x1,box.y1,bbox_x2,box.y2,det_score\n3,11,21,51,121,0.5",
    "units": "frame,x (px),y (px),w [px],h [px],score\n3,11,21,40,100,0.5",
    "names": "frame,x,y,w,h,score,name\n3,11,21,40,100,0.5,person\n3,1,1,9,9,1,car",
    "pandas index": ",frame,id,x,y,w,h,score\n0,3,7,11,21,40,100,0.5",
    "pandas tabs": "\tframe\tid\tx\ty\tw\th\tscore\n5\t3\t7\t11\t21\t40\t100\t0.5",
    "pandas twice": "Unnamed: 0,frame,x,y,w,h,score\n0,3,11,21,40,100,0.5",
    "pandas unnamed": ",0,1,2,3,4,5,6\n0,3,7,11,21,40,100,0.5",
    "pandas printed": "   frame  x  y  w  h  score\n0  3  11  21  40  100  0.5",
    "numpy": "# frame x y w h score\n3.0e0 1.1e1 2.1e1 4e1 1e2 5e-1",
    "decimal commas": "3;7;11,0;21;40,00;100;0,5",
    "and blanks": "3 7 11,0 21 40 100 0,5",
    "and quotes": '3,7,"11,0",21,40,100,"0,5"',
    "text columns": 'video,frame,class,x,y,w,h,score,note\n"a, b",3,Person,11,21,40,100,.5,\n"a, b",3,car,1,1,9,9,1,red',
    "joined files": "frame,x,y,w,h,score\nframe,x,y,w,h,score\n3,11,21,40,100,0.5\nframe,x,y,w,h,score",
    "ours, less a column": "frame,time,left,top,right,bottom,score\n2,,10,20,50,120,0.5",
    "ours, from 0": "frame,time,id,left,top,right,bottom,score\n2,,,10,20,50,120,0.5",
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_is_read_by_its_header(kind, tmp_path):
    found = read_results(write_text(tmp_path / "a.csv", TABLES[kind]))
    assert (found.numbers.tolist(), found.boxes.tolist()) == ([2], [LEFT])
    assert found.scores.tolist() == [0.5]


@pytest.mark.parametrize("header", ["", "frame,id,x,y,w,h\n"])
def test_results_may_lack_scores(header, tmp_path):
    notes = Notes()
    path = write_text(tmp_path / "a.txt", f"{header}1,7,11,201,40,100\n")
    found = read_results(path, notes=notes)
    assert (found.boxes.tolist(), found.ids.tolist()) == ([[10, 200, 50, 300]], [7])
    assert "no scores" in notes[0]


@pytest.mark.parametrize(("unit", "times"), [("s", {0: 40}), ("ms", {})])
def test_only_seconds_are_taken_for_times(unit, times, tmp_path):
    path = write_text(tmp_path / "a.csv", f"frame,time ({unit}),x,y,w,h\n1,40,11,21,40,100")
    assert read_results(path).times == times


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "a.txt")
    with pytest.raises(InputError, match="not a regular file"):
        read_results(tmp_path / "a.txt")


def test_labels_are_read_by_their_header_too(tmp_path):
    rows = (
        "frame,x1,y1,x2,y2,label,ignore\n1,11,21,51,121,person,False\n1,111,21,151,121,person,True"
    )
    assert boxes_of(write_files(tmp_path, {"gt/gt.txt": rows})) == ([LEFT], [RIGHT])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (mot_rows([1], 1) + "#REF!,1,11,21,40,100,1", "line 3: '#REF!' is not a number"),
        ("#N/A;#N/A;#N/A;#N/A;#N/A;#N/A;#N/A\n1;1;11;21;40;100;1", "line 1: '#N/A'"),
        ("1,1,11,21,40,100,1\n#BEZUG!", "line 2"),
        ("Bild;Nr;links;oben;rechts;unten\n1;1;11;21;51;121", "header .* does not say"),
        ("frame,id,x,y,score\n1,1,11,21,1", "needs left, and right or width"),
        ("id,x,y,w,h\n1,11,21,40,100", "no frame column"),
        ("frame,x,y,w,h,score\n1,11,21,40,100,1\n1,11,21,40,100", "line 3: column 6 is empty"),
        ("frame,x,y,w,h,score\n1,11,21,40,100,1\n1,11,5,21,40,100,1", "line 3: 7 columns"),
        ("1\t1\t1,011\t21\t40\t100\t1", "decimals or thousands"),
        ("1,1,300,200,340,300,1\n1,2,200,180,240,280,1", "seem to be corners"),
        ("\0".join("frame,x,y,w,h\n1,11,21,40,100"), "not UTF-8"),
        ("1,7,11,21,40,100", "six columns may be"),
        ("frame,x,y,w,h\n1,0.1,0.1,0.2,0.5", "shares of the image"),
        ("video,frame,x,y,w,h\na,1,11,21,40,100\nb,1,11,21,40,100", "several videos"),
        ("1,1,11,21,40,1e39,1", "past the limit of 100,000"),
        ("1,-1,11,21,40,100,1\n" * 30_000, "30,000 boxes in one frame .* limit of 10,000"),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_what_is_ambiguous_or_absurd_is_refused_with_its_cause(text, message, tmp_path):
    with pytest.raises(InputError, match=f"a.txt: .*{message}"):
        read_results(write_text(tmp_path / "a.txt", text))


@given(
    st.lists(st.lists(st.floats(-1e6, 1e6), min_size=5, max_size=5), min_size=1, max_size=5),
    st.sampled_from([",", ", ", ";", "\t", " ", "   ", "|"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n", ",\n", "\n# A remark\n"]),
    st.sampled_from(
        ["", "Ground truth", "frame,id,x", "# 1 2 3 4 5", "Export 2 of 3", "2024 labels"]
    ),
)
def test_a_table_reads_the_same_however_it_is_saved(tmp_path_factory, rows, separator, end, title):
    text = end.join([title, *(separator.join(map(repr, row)) for row in rows)])
    table = Table(write_text(tmp_path_factory.mktemp("table") / "a", text))
    assert [table.row(index) for index in range(len(table))] == rows
    assert table.numbers(4).tolist() == [row[4] for row in rows]
