"""The proxy, gateways and packages on each back end of this rig."""

from network.rig import other, private_network  # noqa: F401
from network.test_tools import *  # noqa: F403
