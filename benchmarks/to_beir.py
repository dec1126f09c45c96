"""Turn public data into a BEIR data set, with the labels that its authors published.

python -m benchmarks.to_beir nl2bash   FOLDER_WITH_all.nl_AND_all.cm      OUT
python -m benchmarks.to_beir banking77 FOLDER_WITH_train.csv_AND_test.csv OUT
python -m benchmarks.to_beir squad-tldr FOLDER_WITH_pages_AND_{src,tgt}-{dev,test}.txt OUT
python -m benchmarks.to_beir wordnet   FOLDER_WITH_*.jsonl_AND_{train,test}/qrels.tsv OUT
"""

import csv
import json
import re
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np


def nl2bash(folder):
    """A description must find its command (Lin et al. 2018). No command is in both splits."""
    asked, commands = (
        (folder / f"all.{kind}").read_text().split("\n")[:-1] for kind in ("nl", "cm")
    )
    corpus = list(dict.fromkeys(commands))
    row_of, answers = {command: row for row, command in enumerate(corpus)}, defaultdict(set)
    for description, command in zip(asked, commands, strict=True):
        answers[description].add(row_of[command])
    share = np.random.default_rng(0).random(len(corpus))
    return corpus, {
        split: [
            (q, rows) for q, rows in answers.items() if all(low <= share[r] < high for r in rows)
        ]
        for split, low, high in (("train", 0, 0.25), ("test", 0.25, 0.35))
    }


def banking77(folder):
    """A question must find others of the same intent (Casanueva et al. 2020)."""
    with (folder / "train.csv").open() as documents, (folder / "test.csv").open() as questions:
        corpus, asked = list(csv.DictReader(documents)), list(csv.DictReader(questions))
    rows_of = defaultdict(set)
    for row, record in enumerate(corpus):
        rows_of[record["category"]].add(row)
    pairs = [(record["text"], rows_of[record["category"]]) for record in asked]
    return [record["text"] for record in corpus], {"train": pairs[::2], "test": pairs[1::2]}


def squad_tldr(folder):
    """A question must find its sentence (SQuAD, as paired by Du et al. 2017), and a description
    its command (tldr-pages), in one corpus. No article or page has queries in both splits."""
    rng, pairs = np.random.default_rng(0), {}
    for split, part in (("train", "test"), ("test", "dev")):
        lines = (
            (folder / f"{side}-{part}.txt").read_text().splitlines() for side in ("tgt", "src")
        )
        pairs["squad", split], pairs["tldr", split] = list(zip(*lines, strict=True)), []
    pages = sorted(folder.glob("pages/*/*.md"))
    side = {name: rng.choice(["train", "test"]) for name in sorted({p.stem for p in pages})}
    for page in pages:
        examples = re.findall(r"^- (.+):\n\n`(.+)`$", page.read_text(), re.MULTILINE)
        pairs["tldr", side[page.stem]] += [
            (re.sub(r"[][]", "", asked), re.sub(r"{{|}}", "", command))
            for asked, command in examples
        ]
    answers = defaultdict(set)
    for asked, answer in (pair for found in pairs.values() for pair in found):
        answers[asked].add(answer)
    corpus = sorted(set().union(*answers.values()))
    row_of, splits = {text: row for row, text in enumerate(corpus)}, defaultdict(list)
    for (_, split), found in pairs.items():
        clear = [(q, {row_of[a]}) for q, a in dict.fromkeys(found) if len(answers[q]) == 1]
        drawn = rng.permutation(len(clear))[: 2000 if split == "train" else 1000]
        splits[split] += [clear[at] for at in drawn]
    return corpus, splits


def wordnet(folder):
    """An example sentence must find its sense among WordNet 3.0's verbs, which is few enough
    documents for a large encoder, and keeps every rival sense of the verb."""
    senses, asked = (
        {r["_id"]: r for r in map(json.loads, (folder / f"{name}.jsonl").read_text().splitlines())}
        for name in ("corpus", "queries")
    )
    row_of = {name: row for row, name in enumerate(n for n in senses if n.startswith("verb."))}
    splits = defaultdict(list)
    for split in ("train", "test"):
        for line in (folder / split / "qrels.tsv").read_text().splitlines()[1:]:
            query, sense, _ = line.split("\t")
            if sense in row_of:
                splits[split].append((asked[query]["text"], {row_of[sense]}))
    return [f"{senses[name]['title']}: {senses[name]['text']}" for name in row_of], splits


def main(kind, folder, out):
    kinds = {
        "nl2bash": nl2bash,
        "banking77": banking77,
        "squad-tldr": squad_tldr,
        "wordnet": wordnet,
    }
    corpus, splits = kinds[kind](Path(folder))
    (Path(out) / "qrels").mkdir(parents=True, exist_ok=True)
    queries = {}
    for split, pairs in splits.items():
        queries |= {f"{split}{n}": text for n, (text, _) in enumerate(pairs)}
        lines = (
            f"{split}{n}\td{r}\t1\n" for n, (_, rows) in enumerate(pairs) for r in sorted(rows)
        )
        (Path(out) / f"qrels/{split}.tsv").write_text(
            "query-id\tcorpus-id\tscore\n" + "".join(lines)
        )
    documents = {f"d{row}": text for row, text in enumerate(corpus)}
    for name, texts in (("corpus", documents), ("queries", queries)):
        lines = (json.dumps({"_id": key, "text": text}) + "\n" for key, text in texts.items())
        (Path(out) / f"{name}.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
