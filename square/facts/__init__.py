"""What a photo says of itself: its date, camera, rating, keywords, place and size.

Start with `reader`, which asks every source and chooses between their answers. `formats` finds the EXIF,
XMP and IPTC blocks in each kind of file, and `sidecars` the files beside it. Each kind of source has a
module that turns it into a `Source`. `table` holds the facts of many photos.
"""
