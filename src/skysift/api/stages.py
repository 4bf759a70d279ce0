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
    return [
        number_objects,
    ]
