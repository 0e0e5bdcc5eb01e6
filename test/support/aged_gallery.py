"""A gallery with sightings on both sides of a retention period of 30 days."""

from lucc_perception.reid.gallery.store import open_gallery


def aged_gallery(path):
    with open_gallery(path) as gallery, gallery.transaction():
        for days in (31, 29):
            _, sighting = gallery.add_sighting(None, f"{days} days ago", 0)
            older = "UPDATE sightings SET recorded = recorded - ? WHERE id = ?"
            gallery._execute(older, (86400 * days, sighting))
    return path
