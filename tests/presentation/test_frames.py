import polars as pl

from presentation.frames import write_frame


def test_written_text_stays_text_in_a_spreadsheet(tmp_path):
    frame = pl.DataFrame({"learner": ["=1+1", "@a", "a-b"], "change": [-1, 2, 3]})
    write_frame(frame.cast({"learner": pl.Categorical}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "learner,change\n'=1+1,-1\n'@a,2\na-b,3\n"
    write_frame(frame, tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").equals(frame)
