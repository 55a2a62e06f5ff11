"""Batches of arrays as a PyTorch dataset."""

from collections.abc import Callable, Iterator
from typing import Any

from seqbeam.transforms.tensors.view import Arrays

try:
    import torch
except ModuleNotFoundError as error:
    error.add_note("Install seqbeam with its torch extra: `pip install '.[torch]'` in its folder.")
    raise


class TorchBatches(torch.utils.data.IterableDataset):
    """Each DataLoader worker is one reader. Text stays in NumPy: no tensor can hold it."""

    def __init__(
        self,
        batches: Callable[[int, int], Iterator[Arrays]],
        length: Callable[[], int] | None = None,
    ) -> None:
        self._batches = batches
        self._length = length

    def __len__(self) -> int:
        if self._length is None:
            raise TypeError("TFRecords are not counted ahead, so their batches have no length.")
        return self._length()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        worker = torch.utils.data.get_worker_info()
        reader, readers = (worker.id, worker.num_workers) if worker else (0, 1)
        for batch in self._batches(reader, readers):
            yield {
                name: array if array.dtype == object else torch.from_numpy(array)
                for name, array in batch.items()
            }
