"""What `show`, `diff`, `check`, `serve` and `replay` do."""

import contextlib
import inspect
import json
import os
import signal
import ssl
import sys
from argparse import Namespace
from collections.abc import Callable
from typing import Any, Final, TypeAlias

import attrs

from fehu_py._core.errors import ArgumentError, printable
from fehu_py.cli.output import Outcome, format_specs, progress_bar
from fehu_py.cli.sources import (
    env_factory,
    load_specs,
    open_env,
    our_env,
    our_space,
    parse_keywords,
)
from fehu_py.spaces.base import Space
from fehu_py.spec import diff_spec
from fehu_py.testing import Finding, check_env
from fehu_py.wire import EnvSpecs, to_json, to_plain
from fehu_py.wire.syntax import format_json

CHECK_DEFAULTS: Final = {
    name: parameter.default for name, parameter in inspect.signature(check_env).parameters.items()
}

Command: TypeAlias = Callable[[Namespace], Outcome]


def show(arguments: Namespace) -> Outcome:
    """Describe a source's specs, and for a folder its episodes too."""
    if os.path.isdir(arguments.source) and not arguments.arg:
        from fehu_py.cli.episodes import show_folder  # It needs an extra.

        return show_folder(arguments.source, arguments.json)
    specs = load_specs(arguments.source, parse_keywords(arguments.arg))
    return Outcome(to_json(specs) if arguments.json else format_specs(specs))


def diff(arguments: Namespace) -> Outcome:
    """Compare two spaces, or two environments."""
    old, new = load_specs(arguments.old, {}), load_specs(arguments.new, {})
    if isinstance(old, EnvSpecs) and isinstance(new, EnvSpecs):
        differences = [
            attrs.evolve(difference, path=(name, *difference.path))
            for name, before, after in zip(EnvSpecs._fields, old, new, strict=True)
            for difference in diff_spec(before, after)
        ]
    elif isinstance(old, EnvSpecs) or isinstance(new, EnvSpecs):
        names = arguments.old, arguments.new
        env, space = names if isinstance(old, EnvSpecs) else reversed(names)
        raise ArgumentError(f"{env} has an environment's two spaces, but {space} is one space")
    else:
        differences = diff_spec(old, new)
    if arguments.json:
        listed = [{"path": list(d.path), "kind": d.kind, "reason": d.reason} for d in differences]
        text = format_json({"equal": not differences, "differences": listed})
    else:
        text = "\n".join(printable(str(d)) for d in differences) or "no differences"
    return Outcome(text, not differences)


def check(arguments: Namespace) -> Outcome:
    """Run `check_env`."""
    keywords = parse_keywords(arguments.arg)
    with open_env(arguments.source, keywords) as env, progress_bar() as on_progress:
        report = check_env(
            env,
            seed=arguments.seed,
            episodes=arguments.episodes,
            max_steps=arguments.max_steps,
            on_progress=on_progress,
        )
        actions = our_space(env.action_space)
    if arguments.json:
        findings = [_plain_finding(finding, actions) for finding in report.findings]
        played = {"ok": report.ok, "episodes": report.episodes, "steps": report.steps}
        seen = {"remarks": list(report.remarks), "coverage": report.coverage.to_plain()}
        return Outcome(format_json({**played, "findings": findings, **seen}), report.ok)
    tracebacks = [finding.traceback for finding in report.findings if arguments.traceback]
    sections = [str(report.coverage), *tracebacks, str(report)]
    return Outcome("\n\n".join(text.rstrip() for text in sections if text), report.ok)


def replay(arguments: Namespace) -> Outcome:
    """Play a folder's episodes again, in today's environment."""
    from fehu_py.cli.episodes import replay_folder  # It needs an extra.

    with open_env(arguments.source, parse_keywords(arguments.arg)) as env:
        return replay_folder(our_env(env), arguments.folder, arguments.json)


def _plain_finding(finding: Finding, action_space: Space[Any]) -> dict[str, Any]:
    return {
        "kind": finding.kind,
        "path": list(finding.path),
        "reason": finding.reason,
        "seed": finding.seed,
        "actions": [to_plain(action_space, action) for action in finding.actions],
        "traceback": finding.traceback,
    }


def serve(arguments: Namespace) -> Outcome:
    """Print the URL, and serve until Ctrl-C or SIGTERM."""
    from fehu_py import remote
    from fehu_py.remote.handshake import token_from_environment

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
