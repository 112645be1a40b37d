"""Published ports, and programs that ignore the proxy variables, on each back end of this rig."""

from network.rig import dns, other, private_network  # noqa: F401
from network.test_doors import (  # noqa: F401
    test_a_name_is_resolved_outside_only_once_it_is_connected_to,
    test_an_allowed_address_is_reached_and_no_other,
)
from network.test_ports import (  # noqa: F401
    test_a_published_port_never_leads_to_a_gateway,
    test_forward_carries_bytes_both_ways_until_the_sandbox_closes,
)
