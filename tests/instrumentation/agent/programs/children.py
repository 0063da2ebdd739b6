"""One run, whose tools are called in child processes of every kind."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

from tools import read_file, work

import flight_recorder as fr

if __name__ == "__main__":
    fork, spawn = multiprocessing.get_context("fork"), multiprocessing.get_context("spawn")
    with fork.Pool(1) as pool, ProcessPoolExecutor(1, fork) as executor:
        with fr.run() as run:
            print(run.id, flush=True)
            read_file("docs/plan.md")
            if (pid := os.fork()) == 0:
                work("fork")
                os._exit(0)
            os.waitpid(pid, 0)
            for name, context in (("process", fork), ("spawn", spawn)):
                child = context.Process(target=work, args=(name,))
                child.start()
                child.join()
            executor.submit(work, "executor").result()
            subprocess.run([sys.executable, "-c", "import tools; tools.work('subprocess')"], check=True)
            pool.map(work, ["pool"])
        with fr.run() as other:
            print(other.id, flush=True)
            executor.submit(work, "other").result()
            pool.map(work, ["last"])
