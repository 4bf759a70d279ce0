import zipfile

import numpy as np
import pytest

from skysift import merge, save
from skysift.datasets.formats import task_files
from skysift.datasets.formats.task_files import read_results
from skysift.errors import SkysiftError
from skysift.evaluation.scoring import score
from skysift.geometry import hulls
from tests.boxes import dataset, detections, labelled, squares, unpack_devkit
from tests.label_files import put

ROW = "a 0.500000000 40.00 40.00 60.00 40.00 60.00 60.00 40.00 60.00"


def test_a_folder_has_a_file_for_every_class(tmp_path):
    save([detections(squares(50), 0.5)], tmp_path, "dota")
    assert {f.name: f.read_text() for f in tmp_path.iterdir()} == {
        "Task1_car.txt": ROW + "\n",
        "Task1_ship.txt": "",
    }


@pytest.mark.parametrize(
    ("format", "task", "row"), [(None, 1, ROW), ("dota-task2", 2, "a 0.500000000 40.00 40.00 60.00 60.00")]
)
def test_a_submission_is_a_flat_zip(tmp_path, format, task, row):
    save([detections(squares(50), 0.5)], tmp_path / "out.ZIP", format)
    with zipfile.ZipFile(tmp_path / "out.ZIP") as archive:
        assert archive.namelist() == [f"Task{task}_car.txt", f"Task{task}_ship.txt"]
        assert archive.read(f"Task{task}_car.txt").decode() == row + "\n"
    results = read_results(tmp_path / "out.ZIP")
    assert results.upright == (task == 2)
    assert results.corners.tolist() == [[[40, 40], [60, 40], [60, 60], [40, 60]]]


def test_awkward_names_keep_rows_whole_and_still_match_their_labels(tmp_path):
    image = labelled(squares(50), name="café 12")
    image.names[0] = "../x"
    save([detections(squares(50), scene="café 12", classes=("../x",))], tmp_path / "out", "dota")
    assert len((tmp_path / "out/Task1_.._x.txt").read_text("utf-8").split()) == 10
    assert score(dataset(image), read_results(tmp_path / "out")).ap == {"../x": 1}
    with pytest.raises(SkysiftError, match="same name"):
        save([detections([], scene="a b"), detections([], scene="a_b")], tmp_path / "out", "dota")
    with pytest.raises(SkysiftError, match="same name"):
        save([detections([], classes=("Car", "car"))], tmp_path / "out", "dota")


def test_earlier_results_are_set_aside_and_nothing_is_deleted(tmp_path):
    own = {"notes.txt": "mine", "Task1_ideas.txt": "mine", "Task1_plane.txt.old": "mine"}
    for name, text in (own | {"Task1_plane.txt": ROW, "Task1_car.txt": ROW}).items():
        (tmp_path / name).write_text(text)
    save([detections([])], tmp_path, "dota", overwrite=True)
    written = {"Task1_plane.txt.old1": ROW, "Task1_car.txt": "", "Task1_ship.txt": ""}
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == own | written


def test_files_as_editors_save_them(tmp_path):
    text = f"\ufeff{ROW}\r\n\r\n" + ROW.replace(" ", "\t").replace("a", "my scene") + " "
    (tmp_path / "task1_car.TXT").write_bytes(text.encode())
    results = read_results(tmp_path)
    assert results.images == ("a", "my scene")
    assert results.corners[0].tolist() == results.corners[1].tolist()


@pytest.mark.parametrize(
    "row", ["a 0.5 1 2 3 4", "a", ROW.replace("0.500000000", "nan"), ROW.replace(".", ",")]
)
def test_a_faulty_row_is_named(tmp_path, row):
    (tmp_path / "Task1_car.txt").write_text(f"{ROW}\n\n{row}\n")
    with pytest.raises(SkysiftError, match=r"Task1_car.txt, line 3: expected 'image score x1"):
        read_results(tmp_path)


def test_unreadable_results_are_refused(tmp_path, monkeypatch):
    (tmp_path / "text.zip").write_text("no zip")
    with zipfile.ZipFile(tmp_path / "twice.zip", "w") as archive:
        for folder in "ab":
            archive.writestr(f"{folder}/Task1_car.txt", ROW)
    for name, message in {
        "": "holds no Task1",
        "gone": "No such",
        "text.zip": "a zip",
        "twice.zip": "keep one",
    }.items():
        with pytest.raises(SkysiftError, match=message):
            read_results(tmp_path / name)
    monkeypatch.setattr(task_files, "MAX_ZIP_BYTES", 10)
    with pytest.raises(SkysiftError, match="limit"):
        read_results(tmp_path / "twice.zip")


def test_merge_leaves_the_devkits_counts(data, tmp_path):
    patches, expected = unpack_devkit(data, "patch-results", tmp_path)
    counts = merge(patches, tmp_path / "merged")
    assert counts == expected["boxes_left_after_merging_patch_results_at_iou_0.1"]
    assert len(read_results(tmp_path / "merged")) == sum(counts.values())


@pytest.mark.parametrize(("tag", "rate"), [("1", 1), ("0.5", 0.5), ("1024", 1)])
def test_ground_truth_in_patches_merges_to_a_perfect_score(tmp_path, tag, rate):
    random = np.random.default_rng(0)
    centres = np.mgrid[60:3000:90, 60:3000:90].reshape(2, -1).T
    boxes = np.column_stack([centres, random.uniform([20, 8, -1.5], [70, 30, 1.5], (len(centres), 3))])
    labels = random.integers(0, 2, len(boxes))
    patches = []
    for x, y in np.mgrid[0:3000:824, 0:3000:824].reshape(2, -1).T:
        moved = boxes * [rate, rate, rate, rate, 1] - [x, y, 0, 0, 0]
        whole = ((hulls(moved) >= 0) & (hulls(moved) <= 1024)).all(1)
        patches.append(detections(moved[whole], 1.0, labels[whole], f"a__{tag}__{x}___{y}"))
    assert sum(map(len, patches)) > len(boxes)
    save(patches, tmp_path / "patches", "dota")
    assert sum(merge(tmp_path / "patches", tmp_path / "merged").values()) == len(boxes)
    assert score(dataset(labelled(boxes, labels)), read_results(tmp_path / "merged")).map == 1


def test_merge_refuses_whole_images_and_its_own_input(tmp_path):
    (tmp_path / "Task1_car.txt").write_text(ROW)
    with pytest.raises(SkysiftError, match="'a' is not a patch name"):
        merge(tmp_path, tmp_path / "out")
    with pytest.raises(SkysiftError, match="another place"):
        merge(tmp_path, tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["Task1_car.txt"]


@pytest.mark.parametrize("name", ["out", "out.zip"])
def test_merging_replaces_only_our_own_results(tmp_path, name):
    theirs = "a 0.987 40.00 40.00 60.00 40.00 60.00 60.00 40.00 60.00\n"
    source, target = (
        put(tmp_path / "in/Task1_car.txt", theirs.replace("a", "b__1__0___0")).parent,
        tmp_path / name,
    )
    for _ in range(2):
        assert merge(source, target) == {"car": 1}
    if name == "out":
        put(target / "Task1_car.txt", theirs)
    else:
        with zipfile.ZipFile(target, "w") as archive:
            archive.writestr("Task1_car.txt", theirs)
    with pytest.raises(SkysiftError, match="--overwrite"):
        merge(source, target)
    assert read_results(target).images == ("a",)
    merge(source, target, overwrite=True)
    assert read_results(target).images == ("b",)


@pytest.mark.parametrize("score", [0, 1e-7, 0.05, 0.5, np.float32(0.93), 1])
def test_our_own_rows_are_known_at_any_score(tmp_path, score):
    task_files.write_task_files(task_files.pool([detections(squares(5), score)]), tmp_path)
    assert task_files.is_task_file(tmp_path / "Task1_car.txt")
