from cachelab.spec.document import Document
from cachelab.spec.shipped import NOUNS, shipped_description, shipped_folder


def test_a_shipped_description_is_what_the_whole_file_says():
    files = [file for folder in NOUNS for file in shipped_folder(folder).glob("*.yaml")]
    assert files
    for file in files:
        assert shipped_description(file) == Document.read(file).data["description"]


def test_a_users_file_is_not_taken_for_sound(tmp_path):
    (tmp_path / "mine.yaml").write_text("description: Mine.\nfaults: [")
    assert shipped_description(tmp_path / "mine.yaml") is None
