"""`--home` on each back end of this rig."""

from engines.home import *  # noqa: F403
