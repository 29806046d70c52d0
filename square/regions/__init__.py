"""The parts of a file that are searched on their own: people, tiles, and a video's frames.

`finding` lists a file's parts, `table` holds them with their vectors' rows, and `layer` searches them.
"""
