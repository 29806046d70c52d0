"""The names that earlier releases had, in a file for each part of square.

A name is `module`, `module:name` or `module:Class.member`, without the leading `square.`. A member is listed
under the module and the class name of today.

MOVED gives each old name's new one. RETIRED gives the code in `_compat` that now stands behind an old name,
and what to use in its place. ADAPTED wraps a function of today: its adapter is called with that function and
then its arguments, and deals with what an earlier release passed or stored.
"""

from square._compat.tables import captions, data, fusion, models, search

_PARTS = (captions, data, fusion, models, search)

MOVED: dict[str, str] = {old: new for part in _PARTS for old, new in part.MOVED.items()}
RETIRED: dict[str, tuple[str, str]] = {old: code for part in _PARTS for old, code in part.RETIRED.items()}
ADAPTED: dict[str, str] = {name: adapter for part in _PARTS for name, adapter in part.ADAPTED.items()}
