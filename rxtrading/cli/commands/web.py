"""`rxtrading web`: the rule service and its page."""

import argparse
import logging

from rxtrading.apps.web.limits import MIB, Limits
from rxtrading.core.errors import check_count, require_extra
from rxtrading.core.system.address import Address
from rxtrading.core.time import SECOND, parse_duration


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="default: 127.0.0.1")
    add("--port", type=int, default=8000, help="0 for any free one (default: 8000)")
    add("--max-upload", metavar="MIB", type=int, default=64, help="of a request (default: 64)")
    add("--max-memory", metavar="MIB", type=int, default=2048, help="of a run (default: 2048)")
    add("--time-limit", metavar="TIME", default="2min", help="of a run (default: 2min)")


def main(args: argparse.Namespace) -> None:
    address = Address.checked(args.host, args.port, "--")
    limits = Limits(
        upload_bytes=check_count("--max-upload", args.max_upload) * MIB,
        seconds=parse_duration(args.time_limit, "--time-limit") / SECOND,
        memory_bytes=check_count("--max-memory", args.max_memory) * MIB,
    )
    for module in ("fastapi", "uvicorn", "python_multipart", "psutil"):
        require_extra(module, "web")
    from rxtrading.apps.web.server import serve

    logging.getLogger("uvicorn").setLevel(args.log_level.upper())  # info shows each request
    serve(address, limits)
