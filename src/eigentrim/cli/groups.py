"""Options that travel together, declared once and spread over each command that takes them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from eigentrim.errors import InputError

if TYPE_CHECKING:
    from eigentrim.labels import LabeledQueries


@dataclass(frozen=True)
class Queries:
    queries: Annotated[
        Path | None, Option(help="Query vectors or a recording; with --embed, query texts.")
    ] = None
    query_ids: Annotated[Path | None, Option(help="The queries' ids; else row numbers.")] = None
    embed: Annotated[
        str | None, Option(metavar="MODEL", help="The model that embeds query texts.")
    ] = None
    columns: Annotated[
        str | None,
        Option(
            metavar="ROLE=NAME,...",
            help="Columns, where in doubt: id, text (queries); query, doc, grade (labels); "
            "position, clicked, impressions (a click log).",
        ),
    ] = None

    def read(self) -> LabeledQueries | None:
        if self.queries is None:
            if given := flags(self):
                raise InputError(f"{given[0]} and the like go with --queries")
            return None
        return self.required()

    def required(self) -> LabeledQueries:
        from eigentrim.labels import LabeledQueries

        options = dict(vars(self))
        if (path := options.pop("queries")) is None:
            raise InputError("give the queries, with --queries FILE")
        return LabeledQueries.from_files(path, ids=options.pop("query_ids"), **options)


@dataclass(frozen=True)
class Labels(Queries):
    qrels: Annotated[Path | None, Option(help="Relevance labels or a click log: any table.")] = None
    doc_field: Annotated[
        str | None, Option(metavar="FIELD", help="The payload field that the labels name.")
    ] = None
    grades: Annotated[
        str | None, Option(metavar="WORD=N,...", help="What the labels' words are worth.")
    ] = None


@dataclass(frozen=True)
class Reading:
    """How to read a source again, whose metric the target remembers."""

    ids: Annotated[Path | None, Option(help="A file source's ids, in the order of its rows.")] = (
        None
    )
    id_column: Annotated[
        str | None, Option(metavar="NAME", help="The column of ids; none for row numbers.")
    ] = None
    vector: Annotated[str | None, Option(help="The named vector, or column, to compress.")] = None
    originals: Annotated[
        str | None,
        Option(metavar="SOURCE", help="The original vectors, if the source is compressed itself."),
    ] = None


@dataclass(frozen=True)
class FirstReading(Reading):
    metric: Annotated[
        str | None, Option(help="A file source's metric: cosine (default), dot, euclid.")
    ] = None


@dataclass(frozen=True)
class Method:
    method: Annotated[
        str,
        Option(
            help="auto, spectemp, pca, whitening (these three also with +rrc), "
            "prefix, random, svd, distilled, refined, none."
        ),
    ] = "auto"
    seed: Annotated[int, Option(help="For sampling, folds and training.")] = 0


@dataclass(frozen=True)
class Tempering(Method):
    gamma: Annotated[float | None, Option(help="A fixed tempering: 0 is PCA, 1 is whitening.")] = (
        None
    )
    tail: Annotated[
        float, Option(help="The share of the spectrum that SpecTemp takes for noise.")
    ] = 0.1


@dataclass(frozen=True)
class Port:
    grpc_port: Annotated[
        int | None,
        Option(help="6334 by default, if the REST port is 6333 or 443. 0 means REST alone."),
    ] = None

    def of(self, location: str) -> Any:
        from eigentrim.stores.locations import with_grpc_port

        return with_grpc_port(location, self.grpc_port)


@dataclass(frozen=True)
class Ports(Port):
    target_grpc_port: Annotated[int | None, Option(help="The target server's, if it differs.")] = (
        None
    )

    @property
    def of_target(self) -> Port:
        own = self.target_grpc_port
        return Port(self.grpc_port if own is None else own)

    def sides(self, source: str | None, target: str) -> tuple[Any, Any]:
        from eigentrim.stores.locations import paired, with_grpc_port

        return paired(source, with_grpc_port(target, self.target_grpc_port), self.grpc_port)


def flags(*groups: Any) -> list[str]:
    """The words that would give these options again."""
    return [
        word
        for group in groups
        for name, value in vars(group).items()
        if value != getattr(type(group), name)
        for word in (f"--{name.replace('_', '-')}", str(value))
    ]


def spread(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer must see it: each group's fields in place of the group."""
    declared = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: given.annotation for name, given in declared.items() if is_dataclass(given.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def run(**values: Any) -> None:
        made = {n: groups[n](**{m: values.pop(m) for m in names}) for n, names in members.items()}
        command(**values, **made)

    flat = [
        member.replace(kind=member.KEYWORD_ONLY)
        for name, parameter in declared.items()
        for member in members.get(name, {name: parameter}).values()
    ]
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run
