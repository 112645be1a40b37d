from network.rig import certificate, dns, other, private_network, web  # noqa: F401
