"""The crane's controller as a UDP peer: `python peer.py OWN_HOST:PORT PLANT_HOST:PORT`.

It needs nothing of mbdcore, and shows the packet's layout as a real controller would use it.
"""

import runpy
import socket
import struct
import sys
import zlib
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "transport_accident/controller.py"
# Magic, sequence, echo, count, flags, time, step, and the values
FROM_PLANT, TO_PLANT = struct.Struct("<4sIIHHdd1d"), struct.Struct("<4sIIHHdd2d")
HELLO, LAST = 1, 2


def with_checksum(data):
    return data + struct.pack("<I", zlib.crc32(data))


def main(own, plant):
    controller = runpy.run_path(str(SCRIPT))["Controller"](instance_name="controller")
    own, plant = ((host, int(port)) for host, port in (text.split(":") for text in (own, plant)))
    link, answered, sent = socket.socket(socket.AF_INET, socket.SOCK_DGRAM), 0, 0
    link.bind(own)
    link.settimeout(10)
    while True:
        data, sender = link.recvfrom(2048)
        if sender != plant or len(data) != FROM_PLANT.size + 4 or data != with_checksum(data[:-4]):
            continue
        _, sequence, _, _, flags, time, step, drum_speed = FROM_PLANT.unpack(data[:-4])
        if flags & LAST:
            return
        if sequence > answered:  # a repeated packet gets the same answer again
            controller.drum_speed = drum_speed
            controller.do_step(time, step)
            answered, sent = sequence, sent + 1
        values = controller.brake, controller.slider_position
        answer = TO_PLANT.pack(b"MBD1", sent, answered, 2, flags & HELLO, time, step, *values)
        link.sendto(with_checksum(answer), plant)


if __name__ == "__main__":
    main(*sys.argv[1:])
