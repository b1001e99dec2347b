from sslvnet.io.tables import read_table


def test_another_word_is_not_taken_for_a_slip(tmp_path):
    (tmp_path / "t.csv").write_text("image,abnormal,no_glaucoma\na.jpg,1,1\n")
    columns = {name: (name,) for name in ("image", "normal", "glaucoma")}
    (row,) = read_table(str(tmp_path / "t.csv"), columns, ["image"])
    assert row.cells == {"image": "a.jpg"}
