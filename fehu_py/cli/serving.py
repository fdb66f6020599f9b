"""What `serve` does."""

import contextlib
import json
import signal
import ssl
import sys
from argparse import Namespace

from fehu_py._core.errors import ArgumentError
from fehu_py.cli.keywords import parse_keywords
from fehu_py.cli.outcome import Outcome
from fehu_py.cli.sources import env_factory


def serve(arguments: Namespace) -> Outcome:
    """Print the URL, and serve until Ctrl-C or SIGTERM."""
    from fehu_py import remote
    from fehu_py.remote.tokens import token_from_environment

    server = remote.serve(
        env_factory(arguments.source, parse_keywords(arguments.arg)),
        host=arguments.host,
        port=arguments.port,
        ssl=_tls_context(arguments.certificate, arguments.key),
        insecure=arguments.insecure,
        max_clients=arguments.max_clients,
        expose=arguments.expose,
        debug=arguments.debug,
    )
    with server, contextlib.suppress(KeyboardInterrupt):
        # A shell starts its background jobs with SIGINT ignored, so that one is set too.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        # Whoever set the variable knows the token, and a service's output often goes to a log.
        url = server.address if token_from_environment() else server.url
        line = json.dumps({"url": url}) if arguments.json else url
        print(line, file=sys.__stdout__, flush=True)  # `sys.stdout` leads to standard error here.
        server.serve_forever()
    return Outcome("")


def _tls_context(certificate: str | None, key: str | None) -> ssl.SSLContext | None:
    if certificate is None:
        if key is not None:
            raise ArgumentError("--key needs --certificate")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key)
    except OSError as error:
        raise ArgumentError(
            f"cannot load the certificate {certificate} with the key in {key or 'the same file'}: "
            f"{error}; --certificate and --key each take a PEM file"
        ) from None
    return context
