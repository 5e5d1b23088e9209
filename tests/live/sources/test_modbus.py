import asyncio
import socket
import struct
import threading

import pytest
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from shieldcast.live.sources.modbus import fewest_reads
from shieldcast.settings.sources import Register

RING = "holding.0 = {channel = 'ring'}\n"


def words(layout, value):
    packed = struct.pack(f">{layout}", value)
    return list(struct.unpack(f">{len(packed) // 2}H", packed))


class Device:
    """A pymodbus server. Addresses that it is not given are holes in its map."""

    def __init__(self, port):
        self.port, self.requests, self.thread = port, [], None

    def start(self, holding, inputs=None):
        ready = threading.Event()
        self.thread = threading.Thread(
            target=asyncio.run, args=[self._serve(holding, inputs, ready)]
        )
        self.ending = threading.Event()
        self.thread.start()
        assert ready.wait(60)

    def kill(self):
        if self.thread:
            self.ending.set()
            self.thread.join()

    async def _serve(self, holding, inputs, ready):
        bits = [[SimData(0, values=False, datatype=DataType.BITS)] for _ in range(2)]
        tables = [
            [
                SimData(at, values=values, datatype=DataType.REGISTERS)
                for at, values in table.items()
            ]
            for table in (holding, inputs or {0: [0]})
        ]
        device = SimDevice(1, (*bits, *tables))
        server = ModbusTcpServer(device, address=("127.0.0.1", self.port), trace_pdu=self._trace)
        await server.serve_forever(background=True)
        ready.set()
        await asyncio.to_thread(self.ending.wait)
        await server.shutdown()

    def _trace(self, sending, pdu):
        if not sending:
            self.requests.append((pdu.function_code, pdu.address, pdu.count))
        return pdu


@pytest.fixture
def device(port):
    device = Device(port)
    yield device
    device.kill()


@pytest.fixture
def source(build, port):
    opening = f"kind = 'modbus'\nhost = '127.0.0.1'\nport = {port}\nperiod = 0.02\n"
    return lambda lines: build(opening + lines)


def test_types_word_orders_and_scales_in_one_read_for_each_table(device, source, sink):
    device.start(
        {0: [7, *words("h", -125), 0, *words("f", 12.5), *words("f", 2.25)[::-1]]},
        {10: [*words("I", 70_000), *words("d", 12_340.5), *words("f", float("nan"))]},
    )
    sink.follow(
        source(
            RING
            + """
            holding.1 = {channel = "head_vertical", scale = 0.5, sign = -1}
            holding.3 = {channel = "jack_pressure_1", type = "float32", unit = "MPa"}
            holding.5 = {channel = "cutter_speed", type = "float32", word_order = "little"}
            input.10 = {channel = "thrust", type = "uint32"}
            input.12 = {channel = "chainage", type = "float64"}
            input.16 = {channel = "torque", type = "float32"}
            """
        )
    )
    assert list(sink.gets(ring=7).values())[1:] == [7, 62.5, 125, 2.25, 70_000, 12_340.5, None]
    assert set(device.requests) == {(3, 0, 7), (4, 10, 8)}


def test_no_read_is_too_long_or_splits_a_value():
    pair = Register(channel="thrust", type="int32")
    blocks = fewest_reads("input", dict.fromkeys([300, 0, 123, 177, 424], pair))
    assert [(block.start, block.count) for block in blocks] == [(0, 125), (177, 125), (424, 2)]


def test_holes_in_the_map_are_read_round(device, source, sink):
    device.start({0: [7], 50: [8]})
    sink.follow(
        source(RING + "holding.50 = {channel = 'thrust'}\nholding.20 = {channel = 'torque'}")
    )
    sink.gets(ring=7, thrust=8, torque=None)
    sink.hears("refuses holding.20.")


def test_it_carries_on_after_a_restart_and_a_full_disk(device, source, sink):
    device.start({0: [1]})
    sink.follow(source(RING))
    sink.gets(ring=1)
    device.kill()
    sink.hears("cannot be reached")
    sink.samples.clear()
    sink.full = True
    device.start({0: [2]})
    sink.hears("The disk is full")
    sink.full = False
    sink.sound()
    assert set(sink.column("ring")) == {2}


def test_a_late_reply_is_not_taken_for_the_next(source, sink, port):
    """This gateway numbers no reply, so nothing but the connection tells whose it is."""

    def reply(value):
        return struct.pack(">HHHBBBH", 0, 0, 5, 1, 3, 2, value)

    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.settimeout(60)
        sink.follow(source("timeout = 0.3\n" + RING))
        with listener.accept()[0] as first:
            first.recv(12)
            sink.hears("no answer in time")
            first.sendall(reply(111))
        while not sink.samples:
            with listener.accept()[0] as later:
                if later.recv(12):
                    later.sendall(reply(222))
                    later.recv(12)
    assert sink.column("ring") == [222]
