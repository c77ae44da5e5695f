"""The client finds its own address by pointing a socket at a public one. Tests stay on loopback."""
from rocketmq.v5.util import Misc

Misc.get_local_ip = staticmethod(lambda: "127.0.0.1")
