"""The simulated controller on a belt of its own, with a record of what its outputs did."""

import math

from edge.sim.controller import SimulatedController


class Conveyor(SimulatedController):
    """Parts come `gap_s` apart: while there is a run permit or, `by_hand`, once the host has called."""

    def __init__(self, gap_s=0.1, counts_per_s=0, by_hand=False, parts=math.inf):
        super().__init__(0, counts_per_s=counts_per_s)
        self.permits, self.pulses = 0, []  # how often it was given; the outputs that went on
        self.after_part = lambda: None
        self.gap_s, board, receive = gap_s, self.board, self.board.receive
        due_ns, permit, on = None, False, set()

        def drive(data, now_ns):
            nonlocal due_ns, permit, on
            moving = board.permit or (by_hand and board._channel)
            due_ns = (due_ns or now_ns + 300_000_000) if moving else None
            count = board.count
            # Each is told with its own time and count, however late this thread wakes.
            while due_ns and due_ns <= now_ns and board.triggers < parts:
                board.count = int(due_ns * counts_per_s / 1e9)
                board.detect(due_ns)
                self.after_part()
                due_ns += int(1e9 * self.gap_s)
            board.count = count
            receive(data, now_ns)
            board.advance(now_ns)
            self.permits += board.permit and not permit
            self.pulses += board.on - on
            permit, on = board.permit, set(board.on)

        board.receive = drive
