import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from rarefed_common.handoff import Handoff


def test_the_next_message_waits_and_an_error_is_both_reported_and_raised():
    async def scenario(worker):
        reported, release = asyncio.Future(), threading.Event()
        handoff = Handoff(worker, reported.set_result)
        handoff.start(release.wait)
        ready = asyncio.create_task(handoff.ready())
        await asyncio.sleep(0.01)
        waited = not ready.done()
        release.set()
        await ready
        assert waited and not reported.done()

        handoff.start(lambda: 1 / 0)
        assert isinstance(await reported, ZeroDivisionError)
        with pytest.raises(ZeroDivisionError):
            await handoff.ready()

    with ThreadPoolExecutor(1) as worker:
        asyncio.run(scenario(worker))
