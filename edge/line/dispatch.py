"""From found parts to the controller's orders."""

from collections.abc import Sequence

from edge.clock import Clock
from edge.controller import Controller, Order
from edge.line.crowding import Crowding
from edge.line.found import Batch
from edge.line.ledger import Ledger
from edge.station import Station


class Dispatcher:
    def __init__(self, station: Station, controller: Controller, ledger: Ledger, now: Clock) -> None:
        self._controller, self._ledger, self._now, self._part_mm = controller, ledger, now, station.line.part_mm
        # Carriers keep their parts apart, and a controller that times the gates itself knows them better.
        timed = station.gate and station.controller.protocol == "sortline" and station.line.trigger != "carrier"
        self._crowding = Crowding(station.line, station.gate) if timed else None

    def dispatch(self, batches: Sequence[Batch], reached_mm: float) -> None:
        """Every part is in the ledger before anything is sent, since sending may fail."""
        for batch, orders in [(batch, self._enter(batch)) for batch in batches]:
            if self._crowding:
                for order, found in zip(orders, batch.found, strict=True):
                    self._crowding.add(order, found.beside)
            else:
                self._controller.send(batch.index, orders)
            for order in orders if batch.received_ns is not None else ():
                self._ledger.time(order.part, self._now() - (batch.received_ns or 0))
        if self._crowding:
            if orders := self._crowding.release(reached_mm):
                for order in orders:
                    self._ledger.revise(order)
                self._controller.send(None, orders)
            reached_mm = min(reached_mm, self._crowding.earliest_mm)
        if reached_mm > float("-inf"):
            self._controller.vouch(reached_mm)

    def abandon(self, batches: Sequence[Batch], reason: str) -> None:
        """These parts, and all on their way, can get no order."""
        for batch in batches:
            self._enter(batch)
        if self._crowding:
            self._crowding.forget()
        self._ledger.abandon(reason)

    def _enter(self, batch: Batch) -> list[Order]:
        return [
            Order(self._ledger.open(each), each.decision, each.row, each.belt_mm, each.length_mm or self._part_mm)
            for each in batch.found
        ]
