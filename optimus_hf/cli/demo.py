"""`optimus-hf demo`."""

from argparse import ArgumentParser, Namespace

from ..demo.server import LOOPBACK, PORT, check_can_serve, launch_demo
from . import flags


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=PORT, help="default: %(default)s")
    parser.add_argument("--host", default=LOOPBACK, help="0.0.0.0 opens the page to others (default: %(default)s)")
    flags.add_model(parser)


def run(args: Namespace) -> None:
    check_can_serve(args.host, args.port)
    launch_demo(flags.open_space(args), host=args.host, port=args.port)
