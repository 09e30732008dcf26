import pytest

from institution_node.settings import Settings, load_settings
from presentation.failure import BadInput


def test_no_file_means_the_defaults(tmp_path):
    assert load_settings(tmp_path) == Settings()
    assert Settings().privacy.dp


def test_a_file_as_notepad_saves_it(tmp_path):
    text = 'name = "Université"\r\n[privacy]\r\nepsilon = 2\r\n'
    (tmp_path / "institution.toml").write_bytes(text.encode("utf-8-sig"))
    settings = load_settings(tmp_path)
    assert (settings.name, settings.privacy.epsilon) == ("Université", 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('timezone = "UTC"', "`timezone` is not a setting"),
        ("[privacy]\nepsilom = 1", "`privacy.epsilom` is not a setting"),
        ("[privacy]\nepsilon = -1", "`privacy.epsilon` has a bad value"),
        ('time_zone = "Mars/Olympus"', "`time_zone` has a bad value"),
        ('date_order = "british"', "'day-first' or 'month-first'"),
        ('[columns]\npupil = "id"', "`columns.pupil`"),
        ('[actions]\nplay = "film"', "play = 'film' should be video"),
        ("name = Open", "not valid TOML"),
    ],
)
def test_a_fault_names_the_file_and_the_key(tmp_path, text, cause):
    (tmp_path / "institution.toml").write_text(text)
    with pytest.raises(BadInput, match=r"institution\.toml") as caught:
        load_settings(tmp_path)
    assert cause in str(caught.value)


def test_a_misnamed_file_is_not_passed_over(tmp_path):
    (tmp_path / "institution.toml.txt").write_text("[privacy]\nepsilon = 1")
    with pytest.raises(BadInput, match="is not read"):
        load_settings(tmp_path)
