"""Running a job on every block, at as little cost in scheduling as Dask allows."""

import uuid
from collections.abc import Callable
from typing import Any

import dask
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from fastreg._engine.runtime import MEMORY_LIMIT

_FAN_IN = 16  # results that one task merges
_KEPT_SHARE = 0.25  # of the workers' memory, up to which blocks are kept between rounds


def _for_all(job: Callable[[Any], Any], *blocks: Any) -> list[Any]:
    return list(map(job, blocks))


class Rounds:
    """Blocks are computed anew in each round, unless `keep` finds room for them on a cluster."""

    def __init__(self, blocks: list[Delayed]) -> None:
        self.get = get_scheduler(cls=Delayed)
        client = getattr(self.get, "__self__", None)
        self.client: Any = client if hasattr(client, "scheduler_info") else None
        self.workers = self.client.scheduler_info(n_workers=-1)["workers"] if self.client else {}
        self.kept, self.bundles = False, [[k] for k in range(len(blocks))]
        self._use(blocks)

    def _use(self, blocks: list[Delayed]) -> None:
        self.blocks, self.keys = blocks, [block.key for block in blocks]
        graphs = {id(block.dask): (block.dask, block.key) for block in blocks}.values()
        self.graph = HighLevelGraph.merge(
            *(
                graph
                if isinstance(graph, HighLevelGraph)
                else HighLevelGraph.from_collections(str(key), graph)
                for graph, key in graphs
            )
        )

    def keep(self, size: float) -> None:
        """Hold the blocks on the workers, if so many bytes fit there easily."""
        memory = sum(worker["memory_limit"] or MEMORY_LIMIT for worker in self.workers.values())
        if not self.kept and size < _KEPT_SHARE * memory:
            self._use(list(dask.persist(*self.blocks)))
            self.kept = True
            self._bundle()

    def _bundle(self) -> None:
        """From now on, give each thread of a worker one task for its share of the kept blocks."""
        futures = self.client.futures_of(self.blocks)
        for future in futures:
            future.exception()  # waits for it; the next round raises any error
        places, by_worker = self.client.who_has(futures), dict[str, list[int]]()
        for k, key in enumerate(self.keys):
            by_worker.setdefault(min(places.get(key) or [str(k)]), []).append(k)
        self.bundles = []
        for worker, own in by_worker.items():
            threads = min(len(own), self.workers.get(worker, {}).get("nthreads", 1))
            self.bundles += [own[first::threads] for first in range(threads)]

    def _run(self, name: str, tasks: list[Task], wanted: int) -> Any:
        layers = {**self.graph.layers, name: {task.key: task for task in tasks}}
        graph = HighLevelGraph(layers, {**self.graph.dependencies, name: set(self.graph.layers)})
        return self.get(graph, [task.key for task in tasks[-wanted:]])

    def gather(self, job: Callable[[Any], Any]) -> list[Any]:
        """job(block) for each block, in order."""
        name, results = f"fastreg-{uuid.uuid4().hex}", dict[int, Any]()
        tasks = [
            Task((name, at), _for_all, job, *(TaskRef(self.keys[k]) for k in bundle))
            for at, bundle in enumerate(self.bundles)
        ]
        for bundle, found in zip(self.bundles, self._run(name, tasks, len(tasks)), strict=True):
            results.update(zip(bundle, found, strict=True))
        return [results[k] for k in range(len(results))]

    def reduce(self, job: Callable[[Any], Any], merge: Callable[..., Any]) -> Any:
        """The same, merged on the workers in a tree whose shape depends on the blocks alone."""
        name = f"fastreg-{uuid.uuid4().hex}"
        tasks = level = [Task((name, k), job, TaskRef(key)) for k, key in enumerate(self.keys)]
        while len(level) > 1:
            level = [
                Task(
                    (name, len(tasks) + k // _FAN_IN),
                    merge,
                    *(t.ref() for t in level[k : k + _FAN_IN]),
                )
                for k in range(0, len(level), _FAN_IN)
            ]
            tasks = tasks + level
        return self._run(name, tasks, 1)[0]
