"""A small source behind an alias, with its operator's commands and its writers' clients."""

from qdrant_client import models

from eigentrim import CheckFailed, CompressedCollection, CompressedQdrantClient
from tests.protocol import writes
from tests.support.data import aliases, point_alias

SOURCE, TARGET, ALIAS = "docs", "small", "app"
MARKER, GATE = f"eigentrim-mirror-{TARGET}", f"eigentrim-gate-{TARGET}"
FIRST = "first"
"""In a resize, the source's own source."""
_CHAIN = (FIRST, f"eigentrim-mirror-{SOURCE}", f"eigentrim-gate-{SOURCE}")
RESIZES = ("rescored", "rescored, mirrored", "behind", "mirrored")
"""Whether the source kept its originals, and whether its own mirror is still on."""
KEYS = {
    "alias key": (ALIAS,),
    "source key": (ALIAS, SOURCE),
    "pair key": (ALIAS, SOURCE, TARGET),
    "mirror key": (ALIAS, SOURCE, TARGET, MARKER, *_CHAIN[:2]),
    "gate key": (ALIAS, SOURCE, TARGET, MARKER, GATE, *_CHAIN),
}
PRESENT = [0, 1, 2, 3, 4, 5, 20, 21]
"""The last two are never written to, so that the source can always be recognised."""


class Stage:
    def __init__(self, server, simulation):
        self.server, self.simulation, self.admin = server, simulation, server.client()

    def reset(self, resize=None):
        admin, first = self.admin, FIRST if resize else SOURCE
        admin.delete_collection(TARGET)
        if resize or admin.collection_exists(FIRST):
            admin.delete_collection(SOURCE)
            admin.delete_collection(FIRST)
        if not admin.collection_exists(first):
            admin.create_collection(
                first,
                models.VectorParams(size=writes.DIM, distance="Cosine"),
                on_disk_payload=False,
                wal_config=models.WalConfigDiff(wal_capacity_mb=1),
                optimizers_config=models.OptimizersConfigDiff(default_segment_number=1),
            )
        if MARKER in aliases(admin):
            marker = models.DeleteAlias(alias_name=MARKER)
            admin.update_collection_aliases([models.DeleteAliasOperation(delete_alias=marker)])
        admin.delete(first, models.Filter())
        admin.upsert(first, [writes.point(n, n, {"a": n, "b": n}) for n in PRESENT])
        point_alias(admin, ALIAS, first)
        if resize:
            self._compress_source("rescored" in resize, "mirrored" in resize)

    def _compress_source(self, rescore, mirror):
        first, source = (self.server.at(side, grpc_port=0) for side in (FIRST, SOURCE))
        how = {"transform": writes.EARLIER, "rescore": rescore, "mirror": mirror}
        CompressedCollection.migrate(first, source, **how).cutover(first, ALIAS, keep=0)
        app = self.client()  # without a mirror, the first source falls behind
        app.delete(ALIAS, [3])
        app.set_payload(ALIAS, {"a": 29}, [4])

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
