import runpy

from tests.labelled import mot_row, write_files
from tests.media import ROOT, write_video


def test_the_counting_benchmark_runs(clip, tmp_path, monkeypatch, capsys):
    write_video(tmp_path / "a.mp4", [frame.permute(1, 2, 0).numpy() for frame in clip[:2]])
    rows = mot_row(1, 1, [300, 0, 340, 99], 1) + mot_row(2, 1, [400, 0, 440, 99], 1)
    write_files(tmp_path, {"gt/gt.txt": rows})
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    main = runpy.run_path(ROOT / "benchmarks/counting.py")["main"]
    main(["--data", str(tmp_path), "--minutes", "0.01"])
    printed = capsys.readouterr().out
    assert "| labels | 1 in, 0 out | 1 × 0.2 s; 1 × 0.2 s |" in printed
    assert "| 0.01 | csv |" in printed
