"""Click logs, as they are kept."""

import logging

import numpy as np
import pandas as pd
import pytest

from eigentrim import EigentrimWarning, InputError, LabeledQueries
from eigentrim.readers.qrels import read_qrels


def simulated(shop, sessions=30, shuffled=True, slope=1.0, stray=0.0):
    """The two good documents are equally good, but the ranker buries one of them."""
    rng, rows = np.random.default_rng(0), []
    for q, (top, buried) in shop.good.items():
        for session in range(sessions):
            order = [top, *shop.bad[q], buried]
            if shuffled and rng.random() < 0.5:
                order = rng.permutation(order).tolist()
            for at, doc in enumerate(order, 1):
                click = rng.random() < (0.9 if doc in (top, buried) else stray) / at**slope
                rows.append((f"s{q}-{session}", q, doc, at, int(click)))
    return pd.DataFrame(rows, columns=["session", "query", "document", "position", "clicked"])


def buried_over_top(shop, qrels):
    top, buried = (
        sum(qrels[str(q)].get(str(good[at]), 0) for q, good in shop.good.items()) for at in (0, 1)
    )
    return buried / top


def summed(log):
    groups = log.groupby(["query", "document", "position"]).clicked
    return groups.agg(Impressions="size", Clicks="sum").reset_index()


def events(log):
    both = pd.concat([log.assign(event="impression"), log[log.clicked > 0].assign(event="click")])
    return both.drop(columns="clicked")


def searches(log, flags):
    return [
        {
            "query_id": int(rows["query"].iloc[0]),
            "results": rows.document.tolist(),
            "clicks": (rows.clicked if flags else rows.document[rows.clicked > 0]).tolist(),
        }
        for _, rows in log.groupby("session")
    ]


FORMS = {
    "from 0.csv": lambda log: log.assign(position=log.position - 1),
    "shuffled.parquet": lambda log: log.sample(frac=1, random_state=0).astype({"clicked": bool}),
    "words.tsv": lambda log: log.assign(clicked=log.clicked.map({0: "no", 1: "Yes"})),
    "blanks.csv": lambda log: log.assign(clicked=log.clicked.map({0: "", 1: "x"})),
    "scored.csv": lambda log: log.rename(columns={"position": "rank", "clicked": "isClick"}).assign(
        score=1 / log.position
    ),
    "timed.jsonl": lambda log: log.assign(
        clicked_at=log.clicked.map({0: None, 1: "2026-01-02T03:04"})
    ).drop(columns="clicked"),
    "no results.csv": lambda log: pd.concat([log, pd.DataFrame({"query": [3], "clicked": [0]})]),
    "summed.csv": summed,
    "events.csv": events,
    "ids.json": lambda log: searches(log, False),
    "flags.json": lambda log: searches(log, True),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_one_log_gives_the_same_grades(shop, name):
    log = simulated(shop, 6)
    assert shop.labels(name, FORMS[name](log)) == shop.labels("log.csv", log)


@pytest.mark.parametrize(
    ("shuffled", "slope", "only_clicks", "said"),
    [
        (True, 1.6, False, "by this log, result number"),
        (True, 0.3, False, "by this log, result number"),
        (False, 1, False, "assumed 1/rank, since a log that seldom moves"),
        (False, 1, True, "assumed 1/rank, since a log that has only the clicks"),
    ],
)
def test_a_buried_document_gets_its_due(shop, caplog, shuffled, slope, only_clicks, said):
    log = simulated(shop, 80, shuffled, slope)
    if only_clicks:
        log = log[log.clicked > 0].drop(columns="clicked")
        log = log.rename(columns={"position": "click_position"})
    with caplog.at_level(logging.INFO, "eigentrim.readers"):
        qrels = shop.labels("log.csv", log)
    assert buried_over_top(shop, qrels) == pytest.approx(1, abs=0.15)
    (line,) = caplog.messages
    assert said in line
    assert "a click log, with queries from 'query', documents from 'document', positions" in line


def test_a_row_with_no_position_is_skipped_with_a_warning(shop):
    log = simulated(shop, 6)
    with pytest.warns(EigentrimWarning, match="line 2: the position is empty; skipping 1 "):
        found = shop.labels("gap.csv", log.assign(position=[None, *log.position[1:]]))
    assert found == shop.labels("rest.csv", log[1:])


def test_stray_clicks_are_left_out(shop):
    log = simulated(shop, 80, stray=0.1)
    assert log[log.clicked > 0].groupby("query").document.nunique().min() > 3
    kept = {q: set(grades) for q, grades in shop.labels("log.csv", log).items()}
    assert kept == {q: set(grades) for q, grades in shop.qrels.items()}


def test_the_user_has_the_last_word_on_columns(shop):
    log = simulated(shop, 6).drop(columns="session")
    expected, bare = shop.labels("log.csv", log), log.to_csv(header=False, index=False)
    assert shop.labels("bare.csv", bare, columns="query=1,doc=2,position=3,clicked=4") == expected
    label = log.rename(columns={"clicked": "label"})
    assert shop.labels("label.csv", label, columns="clicked=label") == expected
    assert buried_over_top(shop, shop.labels("log.csv", log, columns="position=none")) < 0.7
    only = log[log.clicked > 0]
    assert shop.labels("a.csv", only.drop(columns="clicked"), columns="clicked=all") == (
        shop.labels("b.csv", only)
    )
    judged = log.assign(relevance=[d in shop.good[q] for q, d in log[["query", "document"]].values])
    assert shop.labels("judged.csv", judged) == shop.qrels


def test_queries_may_be_texts_of_which_only_some_were_embedded(shop):
    log = simulated(shop, 6)
    log["query"] = log["query"].map(shop.questions)
    texts = list(shop.questions.values())[:10]
    with pytest.warns(EigentrimWarning, match="30 of the log's 40 clicked queries"):
        qrels = LabeledQueries.from_texts(texts, lambda _: shop.query_vectors[:10], log).qrels
    assert set(qrels["2"]) <= set(map(str, shop.good[3]))
    with pytest.raises(InputError, match="judged queries are not in the queries"):
        _ = LabeledQueries(shop.query_vectors, log).qrels


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda log: log.drop(columns="clicked"), "ranks of a run.*clicked=all"),
        (lambda log: log.drop(columns="clicked").assign(click_score=0.5), "ranks of a run"),
        (lambda log: log.assign(clicked=0), "has no click"),
        (lambda log: log.assign(clicks=1), "may hold the clicked"),
        (lambda log: log.assign(position=-1), "line 2: -?'-1' in 'position' is not a position"),
        (lambda log: log.rename(columns={"clicked": "clicks"}).assign(clicks="few"), "'few'"),
        (lambda log: summed(log).assign(Clicks=99), "more than 'Impressions'"),
    ],
)
def test_what_is_no_click_log_is_refused(shop, change, cause):
    log = simulated(shop, 1).drop(columns="session")
    with pytest.raises(InputError, match=cause):
        shop.labels("log.csv", change(log))


def test_a_search_engine_s_log_of_clicked_addresses(shop):
    rows = ["AnonID\tQuery\tItemRank\tClickURL", "7\tmaps\t\t", "7\tmaps\t1\ta.example"]
    path = shop.save(
        "log.tsv", "\n".join([*rows, "8\tmaps\t4\tb.example", "8\tnews\t2\tc.example"])
    )
    assert read_qrels(path) == {
        "maps": {"a.example": 0.25, "b.example": 1},
        "news": {"c.example": 1},
    }
