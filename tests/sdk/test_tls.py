"""A server that speaks TLS with a private CA, and what a client refuses without TLS."""

import subprocess
import tempfile
from pathlib import Path

from contract import TOOLS, Contract, refund
from server import ADMIN_TOKEN, Server

NEW_RUN = {"bundle": "refunds", "tools": TOOLS}


def certify(directory: Path, name: str, *options: str) -> str:
    """Writes NAME.key, and returns the path of NAME.pem."""
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem", *options]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return str(directory / f"{name}.pem")


class Tls(Contract):
    def test_only_the_named_ca_is_trusted(self) -> None:
        directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        ca, other = (certify(directory, name, "-addext", "keyUsage=keyCertSign") for name in ("ca", "other"))
        leaf = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
        certificate = certify(directory, "gate", "-CA", "ca.pem", "-CAkey", "ca.key", *leaf)
        server = Server(directory, self.model.url, "--tls-cert", certificate, "--tls-key", f"{directory}/gate.key")
        self.addCleanup(server.kill)
        admin = {"url": f"https://127.0.0.1:{server.port}", "token": ADMIN_TOKEN}

        # At once: a retry would outlast the runner's patience.
        for trust in ({}, {"ca_file": other}):
            refused = self.do("create_run", NEW_RUN, **admin, **trust)
            self.assertEqual(refused.error, "Unavailable")
            self.assertIn("certificate", refused.message)

        admin["ca_file"] = ca
        created, call = self.do("create_run", NEW_RUN, **admin).value, refund(1)
        admin["run"] = created["id"]
        agent = admin | {"token": created["token"]}
        stream = self.start("events", {"after": 0}, **agent)
        self.assert_ran_once(self.do("execute", call, **agent), call)
        self.assertEqual(self.do("end_run", {}, **agent).kind, "forbidden")
        self.assertIsNone(self.do("end_run", {}, **admin).error)
        self.assertEqual(stream.finish().events[-1]["type"], "run.ended")

    def test_plain_http_beyond_loopback_must_be_asked_for(self) -> None:
        # This is not a loopback address, though a connection to it stays on this machine.
        url = self.proxy.url.replace("127.0.0.1", "0.0.0.0")
        self.assertIn("would expose the token", self.do("decide", refund(1), url=url).message)
        self.assertEqual(self.proxy.seen("calls"), [])
        self.assertEqual(self.do("decide", refund(1), url=url, allow_plain_http=True).value["verdict"], "allow")
