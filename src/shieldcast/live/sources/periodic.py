"""Sources that gather their tags into one sample each period, over an asyncio library."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import UTC, datetime

from shieldcast.live.sources.feed import GLANCE, BaseSource, Reconnecting, refusal
from shieldcast.phrases import Phrase

Values = dict[str, float | None]
Gather = Callable[[], Awaitable[tuple[Values, Sequence[str]]]]
"""Returns each channel's value now, and the tags that the server refuses."""


class Periodic(Reconnecting):
    period: float

    @abstractmethod
    def connected(self) -> AbstractAsyncContextManager[Gather]:
        """Open a connection that remembers no value from an earlier one."""

    def session(self, feed: BaseSource) -> None:
        asyncio.run(self._until_stopped(feed))

    async def _until_stopped(self, feed: BaseSource) -> None:
        sampling = asyncio.create_task(self._sample(feed))
        while not sampling.done():
            if feed.stop.is_set():
                sampling.cancel()
                await asyncio.gather(sampling, return_exceptions=True)
                return
            await asyncio.wait([sampling], timeout=GLANCE)
        sampling.result()

    async def _sample(self, feed: BaseSource) -> None:
        async with self.connected() as gather:
            due = time.monotonic()
            while not feed.stop.is_set():
                values, refused = await gather()
                trouble = None
                if any(value is not None for value in values.values()):
                    await asyncio.to_thread(feed.send, [{"time": datetime.now(UTC), **values}])
                else:
                    trouble = Phrase("{place} gives no good value.", place=self.place)
                feed.report(refusal(self.place, refused) or trouble)
                due = max(due + self.period, time.monotonic())
                await asyncio.sleep(due - time.monotonic())
