"""The Kafka options of `run` and `publish`."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from reactivex import Observable

from rxtrading.cli.options.common import number_list
from rxtrading.cli.options.readers import reader_options
from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.records import Tick
from rxtrading.core.streams.stream import Operator

_NEEDS = {
    "from_topic": "kafka",
    "to_topic": "kafka",
    "kafka_option": "kafka",
    "kafka_config": "kafka",
    "partitions": "from_topic",
    "from_end": "from_topic",
    "until_end": "from_topic",
}


def add_broker_options(parser: argparse.ArgumentParser, required: bool = False) -> Any:
    """Add the options for reaching Kafka and writing to it, and return their group."""
    group = parser.add_argument_group("Kafka")
    group.add_argument(
        "--kafka", metavar="HOST:PORT", required=required, help="the brokers, with commas between"
    )
    group.add_argument("--to-topic", metavar="TOPIC", required=required, help="send to this topic")
    group.add_argument(
        "--kafka-option",
        metavar="NAME=VALUE",
        action="append",
        help="a setting of the client, such as security.protocol=SSL; repeatable",
    )
    group.add_argument(
        "--kafka-config", metavar="FILE", help="such settings, one a line: the place for passwords"
    )
    group.add_argument(
        "--kafka-timeout",
        metavar="TIME",
        default="1min",
        help="how long the brokers may be away (default: 1min)",
    )
    return group


def add_kafka_options(parser: argparse.ArgumentParser) -> None:
    """Add the brokers' options, and those for reading a topic."""
    group = add_broker_options(parser)
    group.add_argument("--from-topic", metavar="TOPIC", help="read ticks from it, and not files")
    group.add_argument(
        "--partitions", metavar="0,1", type=number_list, help="read only these (default: all)"
    )
    group.add_argument("--from-end", action="store_true", help="skip what the topic already holds")
    group.add_argument("--until-end", action="store_true", help="stop at the topic's present end")


def kafka_ticks(args: argparse.Namespace) -> Observable[Tick] | None:
    """Return the ticks of `--from-topic`, if given. Refuse options that do not go together."""
    for given, needed in _NEEDS.items():
        if vars(args)[given] and not vars(args)[needed]:
            raise ParameterError(f"--{given} needs --{needed}".replace("_", "-"))
    if args.kafka is not None and not (args.from_topic or args.to_topic):
        raise ParameterError("--kafka needs --from-topic or --to-topic")
    if not args.from_topic:
        return None
    if args.files:
        raise ParameterError("give files or --from-topic, not both")
    if args.from_topic == args.to_topic:
        raise ParameterError("--to-topic must not be the topic that the ticks come from")
    if for_files := sorted(reader_options(args).keys() - {"timezone", "challenge"}):
        raise ParameterError(f"--{for_files[0].replace('_', '-')} is for files, not for a topic")
    from rxtrading.io.kafka.reader import read_kafka

    return read_kafka(
        args.kafka,
        args.from_topic,
        partitions=args.partitions,
        from_end=args.from_end,
        until_end=args.until_end,
        **_client_options(args),
    )


def kafka_sink(args: argparse.Namespace, columns: Sequence[str] | None) -> Operator[Any] | None:
    """Return the writer to `--to-topic`, if that is given."""
    if args.to_topic is None:
        return None
    from rxtrading.io.kafka.writer import write_kafka

    return write_kafka(args.kafka, args.to_topic, columns=columns, **_client_options(args))


def _client_options(args: argparse.Namespace) -> dict[str, Any]:
    settings = {}
    if args.kafka_config:
        try:
            lines = Path(args.kafka_config).read_text("utf-8-sig", "replace").splitlines()
        except OSError as error:
            raise InputError(f"cannot read {args.kafka_config}: {error.strerror}") from None
        for number, line in enumerate(map(str.strip, lines), 1):
            if line and not line.startswith("#"):
                settings.update(_setting(line, InputError, f"{args.kafka_config}, line {number}"))
    for option in args.kafka_option or ():
        settings.update(_setting(option, ParameterError, "--kafka-option"))
    return {"settings": settings, "timezone": args.timezone, "timeout": args.kafka_timeout}


def _setting(text: str, error: type[Exception], where: str) -> dict[str, str]:
    name, equals, value = text.partition("=")
    if not equals or "\0" in text:
        raise error(f"{where}: expected NAME=VALUE")  # not quoted, as it may be a password
    return {name.strip(): value.strip()}
