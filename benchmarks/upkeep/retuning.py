"""Retuning a collection that was migrated with no queries, beside migrating it with labels."""

import time

from eigentrim import CompressedCollection


def row(data, scratch, size):
    def migrated(name, queries):
        target = f"faiss:{scratch / name}"
        return CompressedCollection.migrate(
            data.documents, target, ids=data.ids, bytes=size, queries=queries
        )

    def retuned(*given, **options):
        started = time.process_time()
        result = docs.retune(*given, **options)
        seconds, score = time.process_time() - started, data.ndcg_in(docs).mean()
        if result.applied:
            docs.undo_retune()
        return score, "" if result.applied else " (not applied)", seconds

    docs = migrated("plain", None)
    before, ceiling = (data.ndcg_in(one).mean() for one in (docs, migrated("labelled", data.train)))
    unlabelled, passed, _ = retuned(data.train.vectors, data.documents, ids=data.ids)
    labelled, note, seconds = retuned(data.train)
    return {
        "set": data.name,
        "queries": len(data.train),
        "as migrated": before,
        "retuned without labels": f"{unlabelled:.2f}{passed}",
        "retuned with labels": f"{labelled:.2f}{note}",
        "migrated with labels": ceiling,
        "recovered": f"{(labelled - before) / (ceiling - before):.0%}" if ceiling > before else "",
        "CPU s": f"{seconds:.0f}",
    }
