"""Labels as CVAT, Label Studio, LabelMe and Roboflow export them. Shapely turns the expected boxes."""

import base64
import io
from itertools import groupby
from urllib.parse import quote

import numpy as np
import pytest
import shapely
from PIL import Image
from pycocotools import mask as coco_masks
from shapely import affinity

from skysift.api.datasets import info
from skysift.datasets.loading import read_dataset, splits
from skysift.errors import SkysiftError
from tests.label_files import dota_set, picture, put, tags

TURNED = affinity.rotate(shapely.box(60, 40, 140, 60), 30)  # With y down, that is clockwise.
CORNERS = shapely.get_coordinates(TURNED)[[3, 0, 1, 2]]
OUTLINE = np.insert(CORNERS, 1, CORNERS[:2].mean(0), 0)
MASK = shapely.contains_xy(TURNED, *np.meshgrid(np.arange(200) + 0.5, np.arange(100) + 0.5))
BOX = '<box label="ship" xtl="60" ytl="40" xbr="140" ybr="60" rotation="30" {}/>'


def assert_turned(dataset, tolerance=0.01):
    (image,) = dataset.images
    assert (image.names.tolist(), image.difficult.tolist()) == (["ship"], [False])
    assert shapely.Polygon(image.corners[0]).hausdorff_distance(TURNED) < tolerance


def runs(mask):
    """Their lengths, for a mask that starts with background."""
    return [len(list(run)) for _, run in groupby(mask.ravel().tolist())]


def cvat(folder, *items, meta=""):
    return put(
        folder / "annotations.xml",
        f"<?xml version='1.0'?><annotations><meta>{meta}</meta>{''.join(items)}</annotations>",
    )


def cvat_image(*shapes, name="a.png", more=""):
    return f'<image name="{name}" width="200" height="100" {more}>{"".join(shapes)}</image>'


@pytest.mark.parametrize(
    ("shape", "tolerance"),
    [
        (BOX.format(""), 0.01),
        ('<ellipse label="ship" cx="100" cy="50" rx="40" ry="10" rotation="210"/>', 0.01),
        ('<polygon label="ship" points="{}"/>'.format(";".join(f"{x},{y}" for x, y in OUTLINE)), 0.01),
        (f'<mask label="ship" rle="{str(runs(MASK[10:, 50:]))[1:-1]}" left="50" top="10" width="150"/>', 1.2),
    ],
    ids=["box", "ellipse", "polygon", "mask"],
)
def test_cvat_shapes(tmp_path, shape, tolerance):
    picture(tmp_path / "images/a.png")
    assert_turned(read_dataset(cvat(tmp_path, cvat_image(shape))), tolerance)
    assert_turned(read_dataset(tmp_path), tolerance)


def test_cvat_names_what_gives_no_box(tmp_path):
    picture(tmp_path / "images/a.png"), picture(tmp_path / "images/b.png")
    labels = "".join(tags(label=tags(name=name, type="any")) for name in ("raft", "ship", "buoy", "sunny"))
    shapes = BOX.format(""), '<points label="buoy" points="1,2"/>', '<tag label="sunny"/>'
    cvat(tmp_path, cvat_image(*shapes), meta=tags(job=tags(labels=labels)))
    assert_turned(dataset := read_dataset(tmp_path))
    assert dataset.classes == ("raft", "ship")
    assert [note[-4:] for note in dataset.notes] == ["buoy", "unny", ".png"]


def test_a_cvat_project_is_divided_by_its_subsets(tmp_path):
    subsets = ("Train", "Validation", "default")
    for subset in subsets:
        picture(tmp_path / f"images/{subset}/a.png")
    cvat(tmp_path, *(cvat_image(BOX.format(""), more=f'subset="{subset}"') for subset in subsets))
    assert splits(tmp_path) == ("train", "val")
    assert_turned(dataset := read_dataset(tmp_path, "val"))
    assert dataset.images[0].image.parent.name == "Validation" and "'default'" in dataset.notes[0]


def test_cvat_tasks_side_by_side_keep_their_own_images(tmp_path):
    for count, task in enumerate("xy"):
        picture(tmp_path / task / "images/a.png")
        cvat(tmp_path / task, cvat_image(BOX.format("") * count))
    assert {i.image.parts[-3]: len(i.names) for i in read_dataset(tmp_path).images} == {"x": 0, "y": 1}


def test_cvat_tracks_label_the_frames(tmp_path):
    frames = [picture(tmp_path / f"images/frame_00000{k}.PNG") for k in range(3)]
    boxes = BOX.format('frame="1" outside="0"') + BOX.format('frame="2" outside="1"')
    cvat(tmp_path, f'<track id="0" label="ship">{boxes}</track>')
    assert [len(image.names) for image in read_dataset(tmp_path).images] == [0, 1, 0]
    frames[1].unlink()
    with pytest.raises(SkysiftError, match="no image frame_000001"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("bad", ['xtl="6,0"', 'xtl="nan"', ""])
def test_a_bad_cvat_shape_is_named(tmp_path, bad):
    cvat(tmp_path, "\n", cvat_image(BOX.format("").replace('xtl="60"', bad)))
    with pytest.raises(SkysiftError, match=r"annotations\.xml, line 2: expected .*xtl"):
        read_dataset(tmp_path)


def coco(folder, categories=({"id": 1, "name": "ship"},), **fields):
    picture(folder / "images/default/a.png")
    annotation = {"image_id": 1, "category_id": 1, "bbox": [60, 40, 80, 20], **fields}
    content = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": categories,
        "annotations": [annotation],
    }
    put(folder / "annotations/instances_default.json", content)
    return read_dataset(folder)


@pytest.mark.parametrize("outline", [[], [[60, 40, 140, 40, 140, 60, 60, 60]], [OUTLINE.ravel().tolist()]])
def test_cvat_coco_is_turned_once(tmp_path, outline):
    assert_turned(coco(tmp_path, segmentation=outline, attributes={"occluded": False, "rotation": 30}))


def test_coco_masks_give_their_smallest_rectangle(tmp_path):
    packed = coco_masks.encode(np.asfortranarray(MASK, np.uint8))
    assert_turned(coco(tmp_path, segmentation=packed | {"counts": packed["counts"].decode()}), 1.2)
    plain, attributes = packed | {"counts": runs(MASK.T)}, {"occluded": False, "rotation": 30}
    assert_turned(coco(tmp_path, segmentation=plain, iscrowd=1, attributes=attributes), 1.2)


def test_an_angle_of_unknown_meaning_is_not_dropped(tmp_path):
    with pytest.raises(SkysiftError, match="annotation 1"):
        coco(tmp_path, angle=30)


@pytest.mark.parametrize("root", ["boats", "ship"])
def test_roboflows_parent_category_is_no_class(tmp_path, root):
    rows = enumerate([(root, "none"), ("ship", root), ("raft", root)])
    categories = [{"id": key, "name": name, "supercategory": parent} for key, (name, parent) in rows]
    assert coco(tmp_path, categories).classes == ("ship", "raft")


def test_roboflows_dota_labels_are_not_taken_for_yolo(tmp_path):
    dota_set(tmp_path / "train", " ".join(map(str, CORNERS.ravel())) + " ship 0")
    put(tmp_path / "data.yaml", "train: ../train/images\nnames: [ship]")
    assert_turned(read_dataset(tmp_path))


@pytest.mark.parametrize("subset", ["default", "Train"])
def test_cvat_voc(tmp_path, subset):
    turn = "".join(tags(attribute=tags(name=k, value=v)) for k, v in (("kind", "x"), ("rotation", 30.0)))
    item = tags(name="ship", bndbox=tags(xmin=60, ymin=40, xmax=140, ymax=60), attributes=turn)
    put(tmp_path / "Annotations/day 1/a b.xml", tags(annotation=tags(object=item)))
    put(tmp_path / "labelmap.txt", "# label:color_rgb:parts:actions\nship:0,0,9::\n")
    for folder in ("JPEGImages", "SegmentationClass", "SegmentationObject"):
        picture(tmp_path / folder / "day 1/a b.png")
    for task in ("Action", "Main", "Segmentation"):
        put(tmp_path / f"ImageSets/{task}/{subset}.txt", "day 1/a b\n" * (task == "Main"))
    assert_turned(dataset := read_dataset(tmp_path))
    assert not dataset.notes


def test_cvat_labelme_xml(tmp_path):
    points = "".join(tags(pt=tags(x=x, y=y)) for x, y in ((60, 40), (140, 40), (140, 60), (60, 60)))
    item = tags(name="ship", type="bounding_box", polygon=points, attributes="rotation=30.0, kind=x")
    items = tags(object=item + tags(deleted=0)) + tags(object=item + tags(deleted=1))
    put(picture(tmp_path / "default/a.png").with_suffix(".xml"), tags(annotation=items))
    assert_turned(read_dataset(tmp_path))


def yolo_row(points, end=""):
    return " ".join(map(str, [0, *(points / (200, 100)).ravel()])) + end


@pytest.mark.parametrize("row", [yolo_row(CORNERS), yolo_row(CORNERS, " 17"), yolo_row(OUTLINE)])
def test_cvat_ultralytics(tmp_path, row):
    picture(tmp_path / "images/Train/a.png")
    put(tmp_path / "labels/Train/a.txt", row)
    put(tmp_path / "Train.txt", "data/images/Train/a.png\n")
    put(tmp_path / "data.yaml", "Train: Train.txt\nnames:\n  0: ship\npath: .\n")
    assert_turned(read_dataset(tmp_path))


def test_yolo_polygons_of_any_length_are_not_taken_for_another_format(tmp_path):
    picture(tmp_path / "images/a.png")
    put(tmp_path / "classes.txt", "ship")
    for extra in range(4):
        put(tmp_path / "labels/a.txt", yolo_row(np.vstack([OUTLINE, CORNERS[:1].repeat(extra, 0)])))
        assert_turned(read_dataset(tmp_path))


def test_yolo_keypoints_are_not_a_polygon(tmp_path):
    picture(tmp_path / "images/train/a.png")
    put(tmp_path / "labels/train/a.txt", "0 0.5 0.5 0.4 0.2 0.1 0.1 0.9 0.9")
    put(tmp_path / "data.yaml", "train: images/train\nkpt_shape: [2, 2]\nnames: [ship]")
    np.testing.assert_allclose(read_dataset(tmp_path).images[0].corners[0, ::2], [[60, 40], [140, 60]])


def test_cvat_darknet(tmp_path):
    put(picture(tmp_path / "obj_train_data/a.png").with_suffix(".txt"), "1 0.5 0.5 0.4 0.2\n")
    put(tmp_path / "train.txt", "data/obj_train_data/a.png\n")
    put(tmp_path / "obj.names", "raft\nship\n"), put(tmp_path / "obj.data", "classes = 2\n")
    dataset = read_dataset(tmp_path, "train")
    assert (dataset.images[0].names.tolist(), dataset.notes) == (["ship"], ())


SIZE = {"original_width": 200, "original_height": 100, "image_rotation": 0}
RECTANGLE = {"x": CORNERS[0, 0] / 2, "y": CORNERS[0, 1], "width": 40, "height": 20, "rotation": 30}
REGIONS = {
    "rectangle": [RECTANGLE | {"rectanglelabels": ["ship"]}],
    "apart": [RECTANGLE, RECTANGLE | {"labels": ["ship"]}],
    "polygon": [{"points": (OUTLINE / (2, 1)).tolist(), "closed": True, "polygonlabels": ["ship"]}],
    "ellipse": [{"x": 50, "y": 50, "radiusX": 20, "radiusY": 10, "rotation": 30, "ellipselabels": ["ship"]}],
}


def annotation(values=REGIONS["rectangle"], **fields):
    return {"result": [SIZE | {"id": "r", "value": value} for value in values], **fields}


def task(*annotations, image="/data/upload/1/0a1b2c3d-a_b.png"):
    return {"id": 1, "data": {"note": "x", "image": image}, "annotations": list(annotations)}


@pytest.mark.parametrize("kind", REGIONS)
@pytest.mark.parametrize("form", ["json", "json-min", "storage"])
def test_label_studio_shapes(tmp_path, kind, form):
    picture(tmp_path / "images/a b.png")
    flat = {f"control{k}": [value | SIZE] for k, value in enumerate(REGIONS[kind])}
    forms = {
        "json": [task(annotation(REGIONS[kind]))],
        "json-min": [task()["data"] | flat | {"id": 1, "annotator": 1, "annotation_id": 1}],
        "storage": annotation(REGIONS[kind], task=task()),
    }
    put(tmp_path / "project-1.json", forms[form])
    assert_turned(read_dataset(tmp_path))


@pytest.mark.parametrize(
    "address",
    [
        f"/data/local-files/?d={quote('photos/é #1.png')}",
        "s3://bucket/photos/é #1.png",
        f"https://example.invalid/{quote('é #1.png')}?signature=1",
        "/tasks/1/presign/?fileuri=" + base64.urlsafe_b64encode("gs://bucket/é #1.png".encode()).decode(),
    ],
)
def test_label_studio_addresses(tmp_path, address):
    picture(tmp_path / "é #1.png")
    put(tmp_path / "export.json", [task(annotation(), image=address)])
    assert_turned(read_dataset(tmp_path))


def test_label_studio_takes_only_submitted_annotations(tmp_path):
    picture(tmp_path / "a b.png"), picture(tmp_path / "c.png")
    point = {"x": 1, "y": 1, "width": 1, "keypointlabels": ["buoy"]}
    first = task(
        annotation([*REGIONS["rectangle"], point], ground_truth=True), annotation([], updated_at="2")
    )
    second = task(annotation(was_cancelled=True), image="c.png") | {"predictions": [annotation()]}
    put(tmp_path / "export.json", [first, second])
    assert_turned(dataset := read_dataset(tmp_path))
    assert [note.split()[-1] for note in dataset.notes] == ["latest", "c.png", "buoy"]


def test_label_studio_faults_are_named(tmp_path):
    picture(tmp_path / "a b.png"), picture(tmp_path / "tall.png", (100, 200))
    tasks = [task(annotation([RECTANGLE])), task(annotation(), image="tall.png"), task(image="a.mp4")]
    put(tmp_path / "export.json", tasks)
    for fault, text in zip(info(tmp_path)["faults"], ["task 3", "one class", "200x100"], strict=True):
        assert text in fault


def labelme(folder, *shapes):
    picture(folder / "a.png")
    content = {"shapes": [{"label": "ship", **shape} for shape in shapes], "imagePath": "..\\old.png"}
    put(folder / "a.json", content | {"imageData": None, "imageWidth": 200, "imageHeight": 100})
    return read_dataset(folder)


@pytest.mark.parametrize("kind", ["rotation", "oriented_rectangle", "polygon", None])
def test_labelme_corners(tmp_path, kind):
    assert_turned(labelme(tmp_path, {"shape_type": kind, "points": CORNERS.tolist(), "direction": 0.52}))


def test_labelme_groups_and_masks(tmp_path):
    halves = [{"points": CORNERS[rows].tolist(), "group_id": 0} for rows in ([0, 1, 2], [2, 3, 0])]
    assert_turned(labelme(tmp_path, *halves))
    Image.fromarray(MASK[10:, 50:]).save(png := io.BytesIO(), "PNG")
    mask = base64.b64encode(png.getvalue()).decode()
    assert_turned(
        labelme(tmp_path, {"shape_type": "mask", "points": [[50, 10], [199, 99]], "mask": mask}), 1.2
    )


def test_labelme_upright_shapes_and_what_is_left_out(tmp_path):
    picture(tmp_path / "untouched.png")
    dataset = labelme(
        tmp_path,
        {"shape_type": "rectangle", "points": [[30, 20], [10, 40]], "difficult": True},
        {"shape_type": "circle", "points": [[20, 30], [26, 38]]},
        {"shape_type": "line", "points": [[1, 1], [9, 9]]},
    )
    (image,) = dataset.images
    np.testing.assert_allclose(image.corners, [[[10, 20], [30, 20], [30, 40], [10, 40]]] * 2)
    assert image.difficult.tolist() == [True, False]
    assert "'line'" in dataset.notes[0] and "untouched.png" in dataset.notes[1]
    with pytest.raises(SkysiftError, match=r"a\.json, shape 1: expected"):
        labelme(tmp_path, {"points": [[1, 2], [3]]})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("default.json", {"items": [{"id": "a", "annotations": []}]}, "but no labels of"),
        ("a.txt", "(563,478),(630,573),1", "but no labels of"),
        ("instances_train.json", '{"images": [], "annotations": [', "not valid JSON"),
    ],
)
def test_other_files_are_not_blamed_for_a_format_that_they_are_not_in(tmp_path, name, content, message):
    put(picture(tmp_path / "a.png").with_name(name), content)
    with pytest.raises(SkysiftError, match=message):
        read_dataset(tmp_path)
