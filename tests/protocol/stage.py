"""A small source behind an alias, with its operator's commands and its writers' clients."""

from qdrant_client import models

from eigentrim import CheckFailed, CompressedCollection, CompressedQdrantClient
from tests.protocol import writes
from tests.support.data import aliases, point_alias

SOURCE, TARGET, ALIAS = "docs", "small", "app"
MARKER, GATE = f"eigentrim-mirror-{TARGET}", f"eigentrim-gate-{TARGET}"
KEYS = {
    "alias key": (ALIAS,),
    "source key": (ALIAS, SOURCE),
    "pair key": (ALIAS, SOURCE, TARGET),
    "mirror key": (ALIAS, SOURCE, TARGET, MARKER),
    "gate key": (ALIAS, SOURCE, TARGET, MARKER, GATE),
}
PRESENT = [0, 1, 2, 3, 4, 5, 20, 21]
"""The last two are never written to, so that the source can always be recognised."""


class Stage:
    def __init__(self, server, simulation):
        self.server, self.simulation, self.admin = server, simulation, server.client()

    def reset(self):
        admin = self.admin
        admin.delete_collection(TARGET)
        if not admin.collection_exists(SOURCE):
            admin.create_collection(
                SOURCE,
                models.VectorParams(size=writes.DIM, distance="Cosine"),
                on_disk_payload=False,
                wal_config=models.WalConfigDiff(wal_capacity_mb=1),
                optimizers_config=models.OptimizersConfigDiff(default_segment_number=1),
            )
        if MARKER in aliases(admin):
            marker = models.DeleteAlias(alias_name=MARKER)
            admin.update_collection_aliases([models.DeleteAliasOperation(delete_alias=marker)])
        admin.delete(SOURCE, models.Filter())
        admin.upsert(SOURCE, [writes.point(n, n, {"a": n, "b": n}) for n in PRESENT])
        point_alias(admin, ALIAS, SOURCE)

    def client(self, kind="wrapped"):
        """`kind` is "wrapped", "unwrapped", or one of `KEYS`, which are wrapped too."""
        key = self.server.key_for(*KEYS[kind]) if kind in KEYS else self.server.api_key
        plain = self.server.client(api_key=key, grpc_port=6334)  # the default, so it is not used
        return plain if kind == "unwrapped" else CompressedQdrantClient(plain)

    def run(self, command, **options):
        source, target = (self.server.at(side, grpc_port=0) for side in (SOURCE, TARGET))
        if command == "migrate":
            CompressedCollection.migrate(source, target, transform=writes.TRANSFORM, **options)
            return
        docs = CompressedCollection.open(target)
        if command == "verify":
            if failures := docs.verify(source, keep=0).failures:
                raise CheckFailed("; ".join(failures))
        elif command == "cutover":
            docs.cutover(source, ALIAS, keep=0, **options)
        else:
            getattr(docs, command)(**options)

    def held(self, name=ALIAS):
        return writes.states(self.admin, name)

    def live(self):
        return aliases(self.admin)[ALIAS]
