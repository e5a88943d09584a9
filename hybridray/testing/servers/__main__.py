"""Starts servers on loopback and prints a hybridray.toml for them. Ctrl-C stops them and drops their data."""

import argparse
import shlex
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress

from hybridray.errors import HybridRayError
from hybridray.testing.servers import SERVERS, Server, Servers

# What each server can be in a warehouse. The first server to offer a role takes it.
ROLES = {
    "hbase": {"metastore": "{}", "tiny": "{}"},
    "postgresql": {"metastore": "{}"},
    "mariadb": {"metastore": "{}"},
    "hdfs": {"large": "{}"},
    "s3": {"small": "packs+{}/small", "large": "files+{}/large"},
}


def configuration(servers: Mapping[str, Server]) -> str:
    """A `hybridray.toml`. A server whose role is taken appears as a comment."""
    lines = [
        f"# export {variable}={shlex.quote(value)}"
        for server in servers.values()
        for variable, value in server.environment.items()
    ]
    for role in ("metastore", "tiny", "small", "large"):
        urls = [
            ROLES[name][role].format(server.url) for name, server in servers.items() if role in ROLES[name]
        ]
        if urls and role != "metastore":
            lines += ["", f"[stores.{role}]"]
        key = role if role == "metastore" else "url"
        lines += [f'{"# " if n else ""}{key} = "{url}"' for n, url in enumerate(urls)]
    return "\n".join(lines).lstrip()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m hybridray.testing.servers", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(SERVERS)}; by default all")
    names = parser.parse_args().names or list(SERVERS)
    if unknown := [name for name in names if name not in SERVERS]:
        parser.error(f"no server is named {unknown[0]!r}; there are: {', '.join(SERVERS)}")
    for ending in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(ending, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), Servers() as servers:
            for name in names:
                print(f"Starting {name}...", file=sys.stderr)
                servers[name]
            print(configuration(servers.started), flush=True)
            print(f"Logs are in {servers.folder}. Ctrl-C drops the servers and their data.", file=sys.stderr)
            signal.pause()
    except HybridRayError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
