"""The stages that results pass through between the scan and the outputs, in their order."""

from skysift.api.settings import Settings
from skysift.objects.areas import count_in_areas
from skysift.objects.merging.stage import merge_sightings
from skysift.objects.numbering import number_objects
from skysift.stream.parts import Stage


def for_images(settings: Settings) -> list[Stage]:
    return [
        merge_sightings,
        count_in_areas,
        number_objects,
    ]


def for_videos(settings: Settings) -> list[Stage]:
    if not settings.track:
        settings.refuse(["aoi", "lines"], "for tracked videos: leave out track=False")
        return [number_objects]
    from skysift.geo.lines import CountingLines
    from skysift.objects.tracking.stage import Tracking

    lines = None if settings.lines is None else CountingLines(settings.lines)
    return [Tracking(lines, settings.gsd, settings.ground_height or 0)]
