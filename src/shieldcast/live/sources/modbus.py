"""A Modbus TCP device, by polling its registers."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Self

from pymodbus.client import AsyncModbusTcpClient
from pymodbus.exceptions import ModbusIOException

from shieldcast.drive.store import Drive
from shieldcast.live.sources.source import Gather, Periodic, Values, reading
from shieldcast.phrases import Phrase
from shieldcast.settings.sources import ModbusSettings, Register

LONGEST_READ = 125
REFUSALS = (1, 2, 3)
"""These exception codes mean an illegal function, address or count. Others are transient."""


@dataclass(frozen=True)
class Block:
    """The registers of one table that a single request reads, in order of address."""

    table: str
    registers: list[tuple[int, Register]]

    @property
    def start(self) -> int:
        return self.registers[0][0]

    @property
    def count(self) -> int:
        address, register = self.registers[-1]
        return address + register.words - self.start

    def halves(self) -> list[Self]:
        """Split at the widest gap, where a hole in the device's map is likeliest."""
        pairs = pairwise(self.registers)
        gaps = [after - before - register.words for (before, register), (after, _) in pairs]
        at = gaps.index(max(gaps)) + 1
        return [type(self)(self.table, part) for part in (self.registers[:at], self.registers[at:])]


def fewest_reads(table: str, registers: Mapping[int, Register]) -> list[Block]:
    """Group registers into as few requests as the protocol's longest read allows."""
    blocks: list[Block] = []
    for address, register in sorted(registers.items()):
        if not blocks or address + register.words - blocks[-1].start > LONGEST_READ:
            blocks.append(Block(table, []))
        blocks[-1].registers.append((address, register))
    return blocks


class ModbusSource(Periodic):
    """A device whose holding and input registers are all read once in each period."""

    def __init__(self, settings: ModbusSettings, _: Drive) -> None:
        logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # Faults are told by the link.
        self.settings, self.period = settings, settings.period
        self.place = f"{settings.host}:{settings.port}"

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Gather]:
        """Connect with no retries, so that a late reply is never taken for the next one."""
        settings = self.settings
        client = AsyncModbusTcpClient(
            settings.host,
            port=settings.port,
            timeout=settings.timeout,
            retries=0,
            reconnect_delay=0,
        )
        blocks = fewest_reads("holding", settings.holding) + fewest_reads("input", settings.input)
        try:
            if not await client.connect():
                raise ConnectionError(Phrase("it cannot be reached"))
            yield partial(self._poll, client, blocks)
        finally:
            client.close()

    async def _poll(
        self, client: AsyncModbusTcpClient, blocks: list[Block]
    ) -> tuple[Values, list[str]]:
        """Read every block. One that the device refuses is split, and stays so."""
        values: Values = {}
        refused = []
        at = 0
        while at < len(blocks):
            block = blocks[at]
            words = await self._read(client, block)
            if words is None and len(block.registers) > 1:
                blocks[at : at + 1] = block.halves()
                continue
            if words is None:
                refused.append(f"{block.table}.{block.start}")
            for address, register in block.registers:
                values[register.channel] = (
                    self._value(words[address - block.start :], register) if words else None
                )
            at += 1
        return values, refused

    async def _read(self, client: AsyncModbusTcpClient, block: Block) -> list[int] | None:
        holding = block.table == "holding"
        read = client.read_holding_registers if holding else client.read_input_registers
        try:
            reply = await read(block.start, count=block.count, device_id=self.settings.device)
        except ModbusIOException:
            raise TimeoutError from None
        code = int(getattr(reply, "exception_code", 0))
        if code in REFUSALS:
            return None
        if reply.isError():
            raise ConnectionError(Phrase("Modbus exception {code}", code=code))
        if len(reply.registers) != block.count:
            raise ConnectionError(Phrase("a reply of the wrong length"))
        return list(reply.registers)

    def _value(self, words: list[int], register: Register) -> float | None:
        raw = AsyncModbusTcpClient.convert_from_registers(
            words[: register.words],
            AsyncModbusTcpClient.DATATYPE[register.type.upper()],
            word_order=register.word_order or self.settings.word_order,
        )
        return reading(raw, register, register.scale)
