"""ByteTrack and BoT-SORT of the `trackers` package on skysift's boxes, with their default settings.

Usage: stock_trackers.py VIDEO BOXES.npy OUT.npz. A row of the boxes is a frame's number, x0, y0, x1, y1 and a
score. The output has, for each tracker, each row's track or -1.
"""

import sys

import cv2
import numpy as np
import supervision as sv
from trackers import BoTSORTTracker, ByteTrackTracker


def main() -> None:
    video, table = cv2.VideoCapture(sys.argv[1]), np.load(sys.argv[2])
    rate = video.get(cv2.CAP_PROP_FPS)
    trackers = {"ByteTrack": ByteTrackTracker(frame_rate=rate), "BoT-SORT": BoTSORTTracker(frame_rate=rate)}
    ids = {name: np.full(len(table), -1) for name in trackers}
    for number in range(int(table[:, 0].max()) + 1):
        bgr, rows = video.read()[1], np.flatnonzero(table[:, 0] == number)
        for name, tracker in trackers.items():
            boxes = sv.Detections(table[rows, 1:5], None, table[rows, 5], 0 * rows, data={"row": rows})
            if len(tracked := tracker.update(boxes, bgr if name == "BoT-SORT" else None)):
                ids[name][tracked.data["row"]] = tracked.tracker_id
    np.savez(sys.argv[3], **ids)


if __name__ == "__main__":
    main()
