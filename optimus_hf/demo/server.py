"""`launch_demo`."""

import logging
import socket
from importlib.util import find_spec
from pathlib import Path
from tempfile import gettempdir

from ..checks import check_integer
from ..space import LatentSpace
from .actions import Actions

logger = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"
PORT = 7860
_QUEUE = 100  # requests


def launch_demo(space: LatentSpace, *, host: str = LOOPBACK, port: int = PORT) -> None:
    """Serve the page of `optimus-hf demo` until interrupted. It needs the `demo` extra.

    The page has no login: with another `host`, such as `"0.0.0.0"`, anyone who can reach it can use the model.
    """
    check_can_serve(host, port)
    from .page import appearance, build_page

    page = build_page(Actions(space)).queue(max_size=_QUEUE)
    # Each is stated, since Gradio's environment variables could otherwise open a tunnel or more routes.
    closed = {"share": False, "mcp_server": False, "ssr_mode": False, "enable_monitoring": False, "run_history": False}
    _, url, _ = page.launch(
        server_name=host,
        server_port=port,
        max_file_size=1,  # the page takes no files
        blocked_paths=[Path(gettempdir()).anchor, Path.cwd().anchor],  # nor serves any, even from Gradio's shared cache
        footer_links=["api"],
        quiet=True,
        prevent_thread_lock=True,
        **closed,
        **appearance(),
    )
    logger.warning(f"The page is at {url}. Press Ctrl-C to stop.")
    page.block_thread()


def check_can_serve(host: str, port: int) -> None:
    check_integer("port", port, 1, 65535)
    if not host:
        raise ValueError(f"The host is empty. Pass {LOOPBACK} for this machine alone, or 0.0.0.0 for every network.")
    if find_spec("gradio") is None:
        raise ImportError('The page needs Gradio. Install the "demo" extra, or run: pip install "gradio>=6.34,<7"')
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        raise ValueError(f"Cannot listen on {host}:{port}. Choose another --port or --host. ({error})") from error
