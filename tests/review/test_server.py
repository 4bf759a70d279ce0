"""Who the server answers, and what it serves."""

import socket

import cv2
import numpy as np
import pytest

from skysift.errors import SkysiftError
from skysift.review import app, server, tiles
from tests.review.projects import Client, Refused, decision, ground, start, write_image


def test_only_its_own_page_with_this_runs_token_is_answered(client, image, tmp_path):
    root, port = client.root, client.host.split(":")[1]
    local = {"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}
    assert client.request("GET", root, headers={"Origin": None})[0] == 200
    assert client.request("POST", f"{root}api/project", "{}", local)[0] == 200
    with start(image, tmp_path / "other") as other:
        other_root = Client(other.url).root
    for path in "/", "/api/project", root[:-1], f"{root[:-2]}/", other_root, "/tiles/0/1/0/0", "/%C3%A9/":
        assert client.request("GET", path)[0] == 403, path
    for headers in (
        {"Host": f"example.test:{port}", "Origin": f"http://example.test:{port}"},
        {"Host": "127.0.0.1:1", "Origin": "http://127.0.0.1:1"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ):
        assert client.request("GET", root, headers=headers)[0] == 403
        assert client.request("POST", f"{root}api/project", "{}", headers)[0] == 403
    assert client.request("POST", f"{root}api/project", "{}", {"Origin": None})[0] == 403
    assert client.request("GET", f"{root}api/cancel")[0] == 404


def test_it_listens_on_loopback_and_names_a_port_that_is_taken(image, tmp_path):
    with server.listen(None) as listener:
        address, port = listener.getsockname()
        assert (address, listener.family) == ("127.0.0.1", socket.AF_INET)
        with pytest.raises(SkysiftError, match=f"cannot listen on port {port}"):
            start(image, tmp_path / "project", port=port)
    assert not (tmp_path / "project").exists()


def test_it_serves_its_front_end_and_no_other_file(client):
    status, _, headers = client.request("GET", f"{client.root}review/web/app.js")
    assert status == 200
    assert "default-src 'none'" in headers["content-security-policy"]
    for path in (
        "review/app.py",
        "review/web/../schema.sql",
        "review/web/%2e%2e/app.py",
        "skysift-review.gpkg",
    ):
        assert client.request("GET", client.root + path)[0] == 404
    for tile in "1/1/0/0", "0/3/0/0", "0/0/0/0", "0/1/3/0", "0/8/0/0", "-1/1/0/0":
        assert client.request("GET", f"{client.root}tiles/{tile}")[0] == 404


def test_bad_edits_are_refused_and_change_nothing(client, monkeypatch):
    box = [100, 100, 40, 20, 0]
    for table, row, words in (
        ("decisions", decision([1, 1, 0, 5, 0]), "400.*a length and a width"),
        ("decisions", decision([np.nan, 1, 5, 5, 0]), "400"),
        ("decisions", decision(box, image=7), "409.*no image 7"),
        ("decisions", decision(box, label=7), "409.*class"),
        ("ground", ground([[0, 0], [1, 1]]), "400"),
        ("classes", {"name": "RED"}, "409.*another class has that name"),
        ("classes", {"name": "a\nb"}, "400"),
        ("images", {"name": "x"}, "400"),
    ):
        with pytest.raises(Refused, match=words):
            client.change(table, 9, row)
    with pytest.raises(Refused, match="in use"):
        client.change("classes", 0, None, before={"name": "red"})
    monkeypatch.setattr(app, "MAX_REQUEST", 100)
    with pytest.raises(Refused, match="413"):
        client.change("decisions", 9, decision(box))
    assert client.news()["revision"] == 1  # That of the model's classes.


def test_tiles_hold_the_images_pixels_and_a_large_image_comes_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(tiles, "MAX_DECODED", 1024)
    y, x = np.mgrid[:300, :2100]
    rgb = np.dstack([x % 256, y % 256, x // 10]).clip(1).astype(np.uint8)
    rgb[:, 1900:] = 0
    image = write_image(tmp_path / "long.tif", rgb, nodata=0)
    with start(image, tmp_path / "project") as review:
        client = Client(review.url)

        def tile(path):
            content = client.request("GET", f"{client.root}tiles/{path}")[1]
            return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED).astype(int)

        assert client.ask("project")["scenes"][0]["coarsest"] == 4
        assert abs(tile("0/1/2/1")[..., ::-1] - rgb[256:, 512:768]).mean() < 1.5
        assert tile("0/4/1/0").shape[:2] == (75, 256)
        assert not tile("0/1/8/0")[..., 3].any()
    write_image(image, 255 - rgb)
    with start(image, tmp_path / "project") as review:
        client = Client(review.url)
        assert abs(tile("0/4/1/0")[..., 0].mean() - (255 - rgb[:, 1024:2048, 2]).mean()) < 2
