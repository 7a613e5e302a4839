"""`allow_hosts`, from a guest's side.

Names under .localhost mean loopback and are never sent to a resolver, so nothing here leaves the machine even
if the allow-list is broken.
"""

import json
import socket
import ssl

import pytest
import trustme

import hutch
from egress.origins import serve
from support import cli

FETCH = """
import sys, urllib.request
for url in sys.argv[1:]:
    try:
        print(urllib.request.urlopen(url, timeout=20).status)
    except OSError as error:
        print(error)
"""

RAW = """
import os, socket, ssl, urllib.parse
def proxy():
    address = urllib.parse.urlsplit(os.environ["http_proxy"])
    return socket.create_connection((address.hostname, address.port), timeout=20)
def ask(data):
    with proxy() as stream:
        stream.sendall(data.encode())
        return stream.makefile("rb").read().decode()
def tunnel(target):
    stream = proxy()
    stream.sendall(f"CONNECT {target} HTTP/1.1\\r\\n\\r\\n".encode())
    assert b" 200 " in stream.recv(100)
    return stream
"""


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def web():
    with serve() as origin:
        yield origin


@pytest.fixture
def secure(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("api.localhost", "other.localhost", "127.0.0.1").configure_cert(context)
    with serve(context) as origin:
        yield origin


@pytest.fixture
def trust(authority):
    """Keywords for a run whose clients trust the test's certificates."""
    variables = dict.fromkeys(["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"], "ca.pem")
    return {"files": {"ca.pem": authority.cert_pem.bytes()}, "env": variables}


def sandbox(*origins, **options):
    hosts = [f"{host}:{origin.port}" for origin in origins for host in ("api.localhost", "127.0.0.1")]
    return hutch.Sandbox(allow_hosts=hosts, **options)


def denied(result):
    return [(denial.kind, denial.target) for denial in result.denied]


@pytest.mark.parametrize(
    "client",
    [
        "import urllib.request; post = lambda url, data: urllib.request.urlopen(url, data).read()",
        "import requests; s = requests.Session(); post = lambda url, data: s.post(url, data=data).content",
        "import httpx; s = httpx.Client(); post = lambda url, data: s.post(url, content=data).content",
    ],
    ids=["urllib", "requests", "httpx"],
)
def test_ordinary_clients_work_unchanged(client, web, secure, trust):
    code = f"""{client}
import os, sys
big = os.urandom(3_000_000)
for url in sys.argv[1:]:
    assert post(url, big) == big
    assert post(url, iter([b"in ", b"chunks"])) == b"in chunks"
    for _ in range(10):
        assert post(url, b"again") == b"again"
"""
    urls = [
        f"{scheme}://{host}:{origin.port}/echo"
        for scheme, origin in (("http", web), ("https", secure))
        for host in ("api.localhost", "127.0.0.1")
    ]
    with sandbox(web, secure, site_packages=True) as box:
        result = box.run(code, args=urls, **trust)
    assert result.ok, result.stderr
    assert len(web.seen) == len(secure.seen) == 24
    assert not result.denied and not result.limits_hit


@pytest.mark.parametrize("fresh", [False, True])
def test_other_hosts_and_ports_are_refused_and_reported(web, secure, fresh):
    urls = [
        f"http://api.localhost:{web.port}/",
        f"http://other.localhost:{web.port}/",
        f"https://api.localhost:{secure.port}/",
        f"http://other.localhost:{web.port}/twice",
    ]
    with sandbox(web, fresh=fresh) as box:
        result = box.run(FETCH, args=urls)
        assert not box.run(FETCH, args=urls[:1]).denied
    allowed, *refused = result.stdout.splitlines()
    assert allowed == "200"
    assert len(refused) == 3 and all("403" in line and "not in allow_hosts" in line for line in refused)
    assert denied(result) == [
        ("host", f"other.localhost:{web.port}"),
        ("host", f"api.localhost:{secure.port}"),
    ]
    assert (web.accepted, secure.accepted) == (2, 0)


def test_a_listed_name_does_not_open_a_private_address(web):
    url = f"http://a.api.localhost:{web.port}/"
    names = [f"*.api.localhost:{web.port}"]
    with hutch.Sandbox(allow_hosts=names) as box:
        result = box.run(FETCH, args=[url])
    assert "neither public nor in allow_hosts" in result.stdout
    assert denied(result) == [("host", f"a.api.localhost:{web.port}")]
    assert web.accepted == 0
    with hutch.Sandbox(allow_hosts=[*names, f"127.0.0.1:{web.port}"]) as box:
        assert box.run(FETCH, args=[url]).stdout == "200\n"


def test_a_redirect_is_checked_like_any_request(web):
    urls = [f"http://api.localhost:{web.port}/redirect/{to}.localhost:{web.port}" for to in ("api", "other")]
    with sandbox(web) as box:
        result = box.run(FETCH, args=urls)
    assert result.stdout.startswith("200\nHTTP Error 403")
    assert denied(result) == [("host", f"other.localhost:{web.port}")]


def test_the_tls_server_name_must_be_the_host_asked_for(secure, trust):
    code = f"""{RAW}
context = ssl.create_default_context()
context.check_hostname = False
for name in ["api.localhost", "other.localhost", None]:
    try:
        context.wrap_socket(tunnel("api.localhost:{secure.port}"), server_hostname=name).close()
        print("shook hands")
    except ssl.SSLError as error:
        print(error.reason)
"""
    with sandbox(secure) as box:
        result = box.run(code, **trust)
    assert result.stdout.splitlines() == ["shook hands"] + ["TLSV1_ALERT_ACCESS_DENIED"] * 2, result.stderr
    assert denied(result) == [("host", f"{name}.localhost:{secure.port}") for name in ("other", "api")]


def test_a_client_that_imitates_a_browser_works(secure, trust):
    """Like Chrome, curl_cffi always sends a dummy Encrypted Client Hello extension."""
    code = "import curl_cffi, sys; print(curl_cffi.get(sys.argv[1], impersonate='chrome').status_code)"
    with sandbox(secure, site_packages=True) as box:
        result = box.run(code, args=[f"https://api.localhost:{secure.port}/"], **trust)
    assert (result.stdout, result.denied) == ("200\n", []), result.stderr


def test_the_outer_name_of_an_encrypted_client_hello_is_checked(secure):
    """The guest records curl_cffi's ClientHello for each name, and sends it to the allowed host."""
    code = f"""{RAW}
import curl_cffi, concurrent.futures
def client_hello(name):
    with socket.create_server(("127.0.0.1", 0)) as server, concurrent.futures.ThreadPoolExecutor() as pool:
        url = f"https://{{name}}:{{server.getsockname()[1]}}/"
        pool.submit(curl_cffi.get, url, impersonate="chrome", curl_options={{curl_cffi.CurlOpt.NOPROXY: "*"}})
        with server.accept()[0] as client:
            header = client.recv(5, socket.MSG_WAITALL)
            return header + client.recv(int.from_bytes(header[3:], "big"), socket.MSG_WAITALL)
for name in "api.localhost", "other.localhost":
    hello, stream = client_hello(name), tunnel("api.localhost:{secure.port}")
    assert bytes.fromhex("fe0d") in hello
    stream.sendall(hello)
    print({{21: "alert", 22: "handshake"}}[stream.recv(1)[0]])
"""
    with sandbox(secure, site_packages=True) as box:
        result = box.run(code)
    assert result.stdout == "handshake\nalert\n", result.stderr
    assert denied(result) == [("host", f"other.localhost:{secure.port}")]


def test_a_tunnel_carries_only_tls(web):
    code = f"""{RAW}
stream = tunnel("api.localhost:{web.port}")
stream.sendall(b"GET / HTTP/1.1\\r\\nHost: other.localhost\\r\\nConnection: close\\r\\n\\r\\n")
print(b"HTTP" in stream.makefile("rb").read())
"""
    with sandbox(web) as box:
        result = box.run(code)
    assert (result.stdout, web.seen) == ("False\n", [])
    assert denied(result) == [("host", f"api.localhost:{web.port}")]


def test_the_server_gets_one_request_with_the_checked_host(web):
    request = (
        f"POST http://api.localhost:{web.port}/stubborn HTTP/1.1\r\nHost: other.localhost\r\n"
        "Proxy-Authorization: x\r\nX-Kept: yes\r\nContent-Length: 2\r\n\r\nhi"
        "GET /second HTTP/1.1\r\nHost: other.localhost\r\n\r\n"
    )
    code = f"""{RAW}
stream = proxy()
stream.sendall({request.encode()!r})
stream.shutdown(socket.SHUT_WR)
print(stream.makefile("rb").read().count(b"HTTP/1.1 200"))
"""
    with sandbox(web) as box:
        assert box.run(code).stdout == "1\n"
    headers = {"Host": f"api.localhost:{web.port}", "Connection": "close"}
    headers |= {"X-Kept": "yes", "Content-Length": "2"}
    assert web.seen == [{"path": "/stubborn", "headers": headers, "size": 2}]


def test_any_method_is_carried(web):
    code = f"""import urllib.request as web
print(web.urlopen(web.Request("http://api.localhost:{web.port}/echo", b"hi", method="LIST")).read())
"""
    with sandbox(web) as box:
        assert box.run(code).stdout == "b'hi'\n"


def test_ambiguous_requests_are_refused(web):
    line = f"POST http://api.localhost:{web.port}/ HTTP/1.1\r\n"
    cases = {
        line + "Expect: 100-continue\r\nContent-Length: 1\r\n\r\nx": "100",
        line + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nxx": "400",
        line + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n": "400",
        line + "Transfer-Encoding: gzip\r\n\r\n": "400",
        line + "Content-Length: +1\r\n\r\nx": "400",
        line + "A: b\nHost: other.localhost\r\n\r\n": "400",
        line + "Host : other.localhost\r\n\r\n": "400",
        line + "A: b\r\n folded\r\n\r\n": "400",
        line + "A: " + "b" * 40_000 + "\r\n\r\n": "400",
        f"GET http://api.localhost:{web.port}@other.localhost:{web.port}/ HTTP/1.1\r\n\r\n": "400",
        "GET / HTTP/1.1\r\n\r\n": "400",
        "\x05\x01\x00": "400",
    }
    code = RAW + "import json, sys\nprint(json.dumps([ask(case) for case in json.load(sys.stdin)]))"
    with sandbox(web) as box:
        answers = json.loads(box.run(code, stdin=json.dumps(list(cases))).stdout)
    assert [answer.split()[1] for answer in answers] == list(cases.values())
    assert "\r\n\r\nHTTP/1.1 200 OK\r\nConnection: close\r\n" in answers[0]
    assert web.accepted == 1


def test_the_cell_has_no_route_of_its_own(web):
    code = f"""{FETCH}
import socket
print(socket.socket().connect_ex(("127.0.0.1", {web.port})) != 0)
"""
    with sandbox(web) as box:
        assert box.run(code, args=[f"http://127.0.0.1:{web.port}/"]).stdout == "200\nTrue\n"
    assert web.accepted == 1


@pytest.mark.needs_namespaces
def test_the_cell_has_one_interface(web):
    with sandbox(web) as box:
        assert box.run("print(len(open('/proc/net/dev').readlines()[2:]))").stdout == "1\n"


def test_without_allow_hosts_there_is_no_proxy():
    code = "import os; print([name for name in os.environ if 'proxy' in name.lower()])"
    assert hutch.run(code).stdout == "[]\n"


def test_the_guests_own_servers_stay_reachable():
    code = """
import http.server, socketserver, threading, urllib.request
server = socketserver.TCPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
for host in "127.0.0.1", "localhost":
    print(urllib.request.urlopen(f"http://{host}:{server.server_address[1]}/").status)
"""
    with hutch.Sandbox(allow_hosts=["example.invalid"]) as box:
        assert box.run(code).stdout == "200\n200\n"


def test_a_server_that_is_down_is_not_a_refusal():
    with socket.socket() as deaf:  # bound, so that nothing else can take its port
        deaf.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{deaf.getsockname()[1]}"
        with hutch.Sandbox(allow_hosts=[host]) as box:
            result = box.run(FETCH, args=[f"http://{host}/"])
    assert "502" in result.stdout and "could not be reached" in result.stdout
    assert not result.denied


def test_bytes_are_capped_each_way_and_for_each_snippet(web):
    url = f"http://api.localhost:{web.port}"
    download = f"len(urlopen('{url}/bytes/600000').read())"
    with sandbox(web, network_bytes="1m") as box, box.session() as session:
        session.run("from urllib.request import urlopen")
        assert [session.run(download).value for _ in range(3)] == [600_000] * 3
        for code in (f"{download} + {download}", f"urlopen('{url}/', bytes(2_000_000))"):
            result = session.run(code)
            assert (result.status, list(result.limits_hit)) == ("error", ["network_bytes"])
        assert not session.run(download).limits_hit
    assert all(request["size"] < 1 << 20 for request in web.seen)


def test_connections_are_capped_for_each_run(web):
    with sandbox(web, network_connections=3) as box, box.session() as session:
        assert session.run(f"{RAW}held = [tunnel('api.localhost:{web.port}') for _ in range(3)]").ok
        result = session.run("print(proxy().recv(100))")
        assert "429" in result.stdout
        assert list(result.limits_hit) == ["network_connections"]
        assert box.run(FETCH, args=[f"http://api.localhost:{web.port}/"]).stdout == "200\n"
    assert web.accepted == 4


def test_connections_end_with_their_session(web):
    with sandbox(web) as box:
        with box.session() as session:
            assert session.run(f"{RAW}held = tunnel('api.localhost:{web.port}')").ok
            assert not web.finished.acquire(blocking=False)
        assert web.finished.acquire(timeout=20)


def test_refusals_are_reported_to_the_run_that_caused_them(web):
    with sandbox(web, concurrency=4) as box:
        jobs = [box.submit(FETCH, args=[f"http://n{i}.localhost:{web.port}/"]) for i in range(8)]
        results = [job.result() for job in jobs]
    assert [denied(r) for r in results] == [[("host", f"n{i}.localhost:{web.port}")] for i in range(8)]


@pytest.mark.parametrize(
    ("rule", "reason"),
    [("https://example.invalid/", "not a URL"), ("*", "wildcard"), ("a.invalid:0", "port")],
)
def test_a_bad_rule_is_an_option_error(rule, reason):
    with pytest.raises(hutch.OptionError, match=f"allow_hosts.*{reason}"):
        hutch.run("pass", allow_hosts=[rule])


def test_the_command_line_names_the_refusal_and_the_limit(web):
    urls = [f"http://127.0.0.2:{web.port}/", f"http://127.0.0.1:{web.port}/"]
    done = cli("run", "--allow-host", f"127.0.0.1:{web.port}", "--network-bytes", "10", "-c", FETCH, *urls)
    assert f"refused the host 127.0.0.2:{web.port}" in done.stderr
    assert "network_bytes limit of 10b; raise it with --network-bytes" in done.stderr


@pytest.mark.needs_namespaces
def test_the_rules_hold_after_a_rollback_and_in_a_fork(web):
    urls = [f"http://{name}.localhost:{web.port}/" for name in ("api", "other")]
    with sandbox(web) as box, box.session() as session:
        session.run(f"import sys; sys.argv[1:] = {urls}")
        assert session.run(f"{FETCH}\n1 / 0", atomic=True).rolled_back
        with session.fork() as fork:
            for result in (session.run(FETCH), fork.run(FETCH)):
                assert result.stdout.startswith("200\nHTTP Error 403")
                assert [each.target for each in result.denied] == [f"other.localhost:{web.port}"]
