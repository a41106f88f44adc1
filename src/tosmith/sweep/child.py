"""The process that measures: jobs come on standard input, and outcomes leave on standard output."""

import os
import pickle
import threading
import warnings
from queue import SimpleQueue

from tosmith.errors import TosmithWarning
from tosmith.sweep.isolation import Job, forward, kill_with_children
from tosmith.sweep.measuring import Measurer


def main() -> None:
    # What a driver or a plugin reads and prints must stay out of the pipes.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    warnings.simplefilter("ignore", TosmithWarning)
    jobs: SimpleQueue[Job | None] = SimpleQueue()

    def listen() -> None:
        forward(requests, jobs)
        kill_with_children(os.getpid())  # the sweep is gone, and the next must find the device idle

    threading.Thread(target=listen, daemon=True).start()
    measurer = Measurer()
    while job := jobs.get():
        pickle.dump(measurer.measure(job), answers)
        answers.flush()


if __name__ == "__main__":
    main()
