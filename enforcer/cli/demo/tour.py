"""The demo's story: orders go in, and we show what really came out of the two topics."""

import json
import random
import threading
import time
from collections.abc import Collection

import click
from confluent_kafka import Message

from enforcer.cli.demo.shop import MISTAKES, Shop
from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.judge import headers
from enforcer.judge.judge import ContractJudge
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.headers import headers_of
from enforcer.kafka.reading import read_topic
from enforcer.registry.client import Registry
from enforcer.registry.judging import judge_fetching
from enforcer.text.terminal import printable

GOOD_ORDERS = 5
PATIENCE_SECONDS = 60.0
ORDERS_PER_SECOND = 10
MISTAKE_SHARE = 0.02


class Tour:
    def __init__(
        self, cluster: Cluster, registry: Registry, contract: Contract, stop: threading.Event
    ) -> None:
        self._cluster = cluster
        self._registry = registry
        self._contract = contract
        self._stop = stop
        self._shop = Shop(cluster, registry, contract)

    def tell(self) -> None:
        topics, owner = self._contract.spec.topics, self._contract.spec.owner
        _heading(f"The shop writes {GOOD_ORDERS} good orders to {topics.ingress}.")
        judge = ContractJudge(self._contract)
        keys = [self._shop.send() for _ in range(GOOD_ORDERS)]
        for message in self._arrivals(topics.published, keys):
            value, key = message.value(), message.key()
            judge_fetching(judge, self._registry, value, key, None, message.timestamp()[1])
            order = judge.reader(["status", "currency"])(value or b"", None)
            mark = click.style("published", fg="green")
            click.echo(f"  {mark}  {topics.published}  {(key or b'').decode()}  {' '.join(order)}")

        _heading(f"Then {owner} ships {len(MISTAKES)} mistakes.")
        keys = [self._shop.send(mistake) for mistake in MISTAKES]
        letters = self._arrivals(topics.dead_letter, keys)
        for mistake, letter in zip(MISTAKES, letters, strict=False):
            _show_letter(mistake.story, topics.dead_letter, letter)
        published = sum(1 for _ in read_topic(self._cluster, topics.published))
        _heading(
            f"{published} orders reached the consumers, and {len(letters)} were kept from them."
        )

    def trade(self) -> None:
        """Keeps the shop open until we are stopped."""
        chance = random.Random()
        while not self._stop.wait(1 / ORDERS_PER_SECOND):
            self._shop.send(chance.choice(MISTAKES) if chance.random() < MISTAKE_SHARE else None)
        self._shop.flush()

    def _arrivals(self, topic: str, keys: Collection[bytes]) -> list[Message]:
        self._shop.flush()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self._stop.wait(0.2):
            found = {message.key(): message for message in read_topic(self._cluster, topic)}
            if all(key in found for key in keys):
                return [found[key] for key in keys]
            if time.monotonic() > deadline:
                raise EnforcerError(f"the demo's records did not reach {topic} in time")
        raise click.Abort


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _show_letter(story: str, topic: str, letter: Message) -> None:
    report = json.loads(dict(headers_of(letter))[headers.REPORT] or b"")
    click.echo(f"\n  It {story}.")
    click.echo(
        f"  {click.style('dead letter', fg='red')}  {topic}  owner {report['owner']}  "
        f"consumers {', '.join(report['consumers'])}"
    )
    for violation in report["violations"]:
        click.secho(f"    {violation['rule']}", fg="yellow", nl=False)
        read_by = ", ".join(violation["read_by"])
        click.echo(f" at {violation['path']}" * bool(violation["path"]), nl=False)
        click.echo(f", read by {read_by}" * bool(read_by))
        click.echo(f"      expected  {printable(violation['expected'])}")
        click.echo(f"      observed  {printable(violation['observed'])}")
