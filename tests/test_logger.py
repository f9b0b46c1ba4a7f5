import os
import shutil
import sys

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.context import RequestContext
from tensorboard.plugin_util import markdown_to_safe_html
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams.backend_context import Context
from tensorboard.util.tensor_util import make_ndarray

from plsdet_torch.logger import Logger


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_need_not_be_utf8(tmp_path):
    name = os.fsdecode(b"caf\xe9")
    with Logger(tmp_path / name) as logger:
        logger.scalars(name, {"count": 3}, 1)
        logger.image(name, torch.zeros(3, 4, 4, dtype=torch.uint8), 1)
        logger.text(name, name)
        logger.hyperparameters({"data": {"path": name}}, {name: 1})
    events = EventAccumulator(str(shutil.move(tmp_path / name, tmp_path / "plain"))).Reload()
    assert events.Scalars(r"caf\xe9/count")[0].value == 3
    assert events.Tags()["images"] == [r"caf\xe9"]


def test_text_stays_text_and_a_curve_counts_the_people_who_were_missed(tmp_path):
    with Logger(tmp_path) as logger:
        logger.text("note", "![x](x.png)\r<b>*bold*</b>")
        logger.precision_recall("curve", np.array([True, False, True, False]), 5, 0)
    events = EventAccumulator(str(tmp_path)).Reload()
    page = markdown_to_safe_html(events.Tensors("note/text_summary")[0].tensor_proto.string_val[0])
    assert "![x](x.png)\n&lt;b&gt;*bold*" in page
    *_, precision, recall = make_ndarray(events.Tensors("curve")[0].tensor_proto)
    assert [precision[0], recall[0], precision[-1], recall[-1]] == pytest.approx([0.5, 0.4, 1, 0.2])


def test_the_table_of_runs_has_the_columns_of_all_of_them(tmp_path):
    for name in "first", "second":
        with Logger(tmp_path / name) as logger:
            logger.hyperparameters({name: {"depth": 2}}, {name: 0.5})
    events = EventMultiplexer().AddRunsFromDirectory(str(tmp_path)).Reload()
    board = Context(TBContext(data_provider=MultiplexerDataProvider(events, str(tmp_path))))
    request = RequestContext()
    table = board.experiment_from_metadata(
        request,
        "",
        True,
        board.hparams_metadata(request, ""),
        board.hparams_from_data_provider(request, "", None),
    )
    assert {column.name for column in table.hparam_infos} == {"first.depth", "second.depth"}
    assert {column.name.tag for column in table.metric_infos} == {"final/first", "final/second"}
