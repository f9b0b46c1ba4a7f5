"""The benchmark of the commands still runs."""

import re
from contextlib import redirect_stdout
from importlib import import_module
from io import StringIO

from plsdet_torch.cli import main
from tests.media import ROOT, street, write_video


def test_the_benchmark_prints_its_tables(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    throughput = import_module("throughput")
    real = throughput.python("-c", "import time; time.sleep(0.1); print(1)")
    assert (real.output, real.megabytes > 1) == ("1\n", True)

    def in_this_process(_option, _module, *arguments):
        with redirect_stdout(StringIO()) as output:
            assert main(list(map(str, arguments))) == 0
        return real._replace(output=output.getvalue())

    monkeypatch.setattr(throughput, "python", in_this_process)
    monkeypatch.setattr(throughput, "_LONGER", 1)
    video = write_video(tmp_path / "a.mp4", [street()] * 3)
    options = f"--video {video} --frames 50 --images 2 --only speed memory"
    monkeypatch.setattr("sys.argv", ["throughput.py", *options.split()])
    throughput.main()
    printed = capsys.readouterr().out
    assert len(re.findall(r"\d% \| \d+\.\d\d×", printed)) == 3
    assert printed.count("`track`, 50 frames") == 2
