"""A network entry for one port of the host's loopback leaves the other ports to the sandbox."""

from leases import Sandbox
from servers import web_server


def test_only_the_named_port_is_the_hosts(start_daemon, tmp_path):
    (tmp_path / "whose").write_text("the host's")
    with web_server(tmp_path) as allowed, web_server(tmp_path) as other:
        daemon = start_daemon(f'[templates.workspace]\nnetwork = ["localhost:{allowed.port}"]', ("workspace",))
        sandbox = Sandbox(daemon)
        sandbox.output("head -c 1000000 /dev/urandom > large")
        # The host has a server on the second port too, which must not be reached.
        for port in (3000, other.port):
            sandbox.start(f"python3 -m http.server {port}")
            sandbox.output(f"until (: < /dev/tcp/127.0.0.1/{port}) 2> /dev/null; do sleep 0.05; done")
            for host in ("localhost", "127.0.0.1", "0.0.0.0", "--proxytunnel localhost", "--noproxy '*' localhost"):
                result = sandbox.run(f"curl -fsS {host}:{port}/large | cmp - large")
                assert result["status"] == "ok" and "network_denied" not in result, result
        assert sandbox.output(f"curl -fsS localhost:{allowed.port}/whose") == "the host's"
        assert sandbox.output(f"curl -fsS --noproxy '*' localhost:{allowed.port}/whose") == "the host's"
        # The proxy does not connect to itself.
        assert [each["port"] for each in sandbox.run("curl -fsS localhost:3128")["network_denied"]] == [3128]
        assert other.seen == []
