"""All that exists only for programs and files of earlier releases. The rest of square only installs it.

`tables/` lists what has moved or been retired, `aliases.py` puts those names back as modules are imported,
and the other files hold the retired code.
"""

from square._compat.aliases import install

__all__ = ["install"]
