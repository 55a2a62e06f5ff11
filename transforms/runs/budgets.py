"""How much may be rejected or damaged in an output that still publishes."""

from dataclasses import dataclass
from decimal import Decimal

from seqbeam.transforms.dataset.manifest import Manifest


@dataclass(frozen=True)
class Budget:
    amount: Decimal = Decimal(0)
    is_percent: bool = False

    @property
    def allows_all(self) -> bool:
        return self.is_percent and self.amount >= 100

    def allows(self, count: int, total: int) -> bool:
        if self.is_percent:
            return self.allows_all or count * 100 <= self.amount * total
        return count <= self.amount

    def __str__(self) -> str:
        return f"{self.amount:f}{'%' if self.is_percent else ''}"


@dataclass(frozen=True)
class Budgets:
    max_rejected: Budget = Budget()
    max_damaged_bytes: Budget = Budget()
    min_records: int = 0

    def refusals(self, manifest: Manifest) -> list[str]:
        """Why the output may not be published, each with the flag that would allow it."""
        records, damaged = manifest.records, manifest.damaged.charged_bytes
        all_bytes = sum(shard.uncompressed_bytes + shard.unread_bytes for shard in manifest.inputs)
        refusals = []
        if not self.max_rejected.allows(records.rejected, records.read):
            refusals.append(
                f"{records.rejected:,} of {records.read:,} records were rejected, and the budget "
                f"is {self.max_rejected}. To allow it, pass --max_rejected {records.rejected}."
            )
        if not self.max_damaged_bytes.allows(damaged, all_bytes):
            refusals.append(
                f"{damaged:,} of {all_bytes:,} bytes count as damaged, and the budget is "
                f"{self.max_damaged_bytes}. To allow it, pass --max_damaged_bytes {damaged}."
            )
        if records.written < self.min_records:
            refusals.append(
                f"{records.written:,} records were accepted, and the least is "
                f"{self.min_records:,}. To allow it, pass --min_records {records.written}."
            )
        return refusals
