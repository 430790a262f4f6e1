"""The crane's controller as a CAN node: `python peer.py INTERFACE CHANNEL`.

It answers each frame of the plant, which comes every millisecond, and ends when they stop.
"""

import itertools
import runpy
import sys
from pathlib import Path

import can
import cantools

SCRIPT = Path(__file__).parents[1] / "transport_accident/controller.py"
DATABASE = cantools.database.load_file(Path(__file__).with_name("crane.dbc"))
HOIST, COMMAND = map(DATABASE.get_message_by_name, ("Hoist", "Command"))
STEP = 1e-3


def main(interface, channel):
    controller = runpy.run_path(str(SCRIPT))["Controller"](instance_name="controller")
    with can.Bus(channel, interface, ignore_config=True) as bus:
        bus.set_filters([{"can_id": HOIST.frame_id, "can_mask": 0x7FF}])
        for count in itertools.count():
            frame = bus.recv(timeout=2)
            if frame is None:
                return
            controller.drum_speed = HOIST.decode(frame.data)["drum_speed"]
            controller.do_step(count * STEP, STEP)
            values = {"brake": controller.brake, "slider_position": controller.slider_position}
            data = COMMAND.encode(values | {"alive": count % 2**16})
            bus.send(can.Message(arbitration_id=COMMAND.frame_id, is_extended_id=False, data=data))


if __name__ == "__main__":
    main(*sys.argv[1:])
