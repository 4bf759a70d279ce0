"""Small projects of painted rectangles, and a client that speaks to the server as the page does."""

import io
import json
import secrets
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import rasterio

import skysift
from skysift.datasets.formats.review import boxes_of
from skysift.geometry import to_corners
from tests.scan.paint import paint, paint_model

RED = np.array(
    [[100, 100, 40, 20, 0], [300, 100, 60, 24, 0.5], [500, 100, 80, 30, -0.4], [100, 400, 90, 40, 0]]
)
"""Best first, as the painted model scores them."""
GREEN = np.array([[500, 400, 100, 50, 0.2]])
ALL = [[0, 0], [640, 0], [640, 512], [0, 512]]
LEFT = [[0, 0], [200, 0], [200, 512], [0, 512]]


def write_image(path, rgb=None, east=0, **profile):
    """By default the painted scene, at 0.5 m in UTM."""
    rgb = paint(640, 512, GREEN, 1, canvas=paint(640, 512, RED)) if rgb is None else rgb
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.5, 0, 500_000 + east, 0, -0.5, 5e6)}
    path.parent.mkdir(exist_ok=True)
    with rasterio.open(path, "w", "GTiff", *rgb.shape[1::-1], 3, dtype="uint8", **place | profile) as file:
        file.write(rgb.transpose(2, 0, 1))
    return path


def start(inputs, project, **options):
    return skysift.open_review(inputs, project, **{"model": paint_model(), "browser": False} | options)


def decision(box, label=0, accepted=True, image=0):
    stored = boxes_of(to_corners(np.array([box], float)))[0].tolist()
    return {"image": image, "label": label, "accepted": accepted, "box": stored}


def ground(ring, labels=(0, 1), image=0):
    return {"image": image, "ring": ring, "labels": list(labels)}


class Refused(Exception):
    def __init__(self, status, words):
        super().__init__(f"{status}: {words}")


class Client:
    def __init__(self, url):
        self.url, parts = url, urlsplit(url)
        self.host, self.root = parts.netloc, parts.path

    def request(self, method, path, body=None, headers=None):
        """`path` is from the server's root. A header that is None is left out."""
        headers = {"Host": self.host, "Origin": f"http://{self.host}"} | (headers or {})
        connection = HTTPConnection(self.host, timeout=60)
        try:
            connection.request(method, path, body, {k: v for k, v in headers.items() if v is not None})
            response = connection.getresponse()
            return response.status, response.read(), response.headers
        finally:
            connection.close()

    def ask(self, name, raw=False, **order):
        status, content, _ = self.request("POST", f"{self.root}api/{name}", json.dumps(order))
        if status != 200:
            raise Refused(status, content.decode())
        return content if raw else json.loads(content)

    def change(self, table, id, after, before=None, key=None):
        changes = [{"table": table, "id": id, "before": before, "after": after}]
        self.ask("edit", key=key or secrets.randbits(52), words="edit", changes=changes)

    def rows(self, table):
        return dict(self.ask("project")["tables"][table])

    def news(self):
        return self.ask("news", revision=0)

    def until(self, condition):
        """The news, once its status meets the condition."""
        deadline = time.monotonic() + 60
        while not condition((news := self.news())["status"]):
            assert time.monotonic() < deadline, news["status"]
            time.sleep(0.02)
        return news

    def idle(self):
        return self.until(lambda status: status["scanned"] and not status["activity"])

    def detections(self):
        """(N, 10) image, key, class, score and stored box, best first."""
        return np.frombuffer(self.ask("detections", raw=True), "<f8").reshape(10, -1).T

    def decide(self, row, **changes):
        image, key, label, _, *box = row.tolist()
        self.change(
            "decisions",
            int(key),
            {"image": int(image), "label": int(label), "accepted": True, "box": box} | changes,
        )

    def export(self, ending, min_score=0.3, labels=(0, 1)):
        return self.ask("export", raw=True, ending=ending, labels=list(labels), min_score=min_score)

    def table(self, **options):
        import pandas as pd

        return pd.read_csv(io.BytesIO(self.export(".csv", **options)))
