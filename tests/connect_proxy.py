"""An HTTP CONNECT proxy that reaches only the addresses that it is given.

As a script: connect_proxy.py LISTEN_HOST:PORT NAME:PORT=ADDRESS:PORT
"""

import base64
import select
import socket
import socketserver
import sys
import threading
from contextlib import contextmanager, suppress


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, listen, routes, login=None):
        super().__init__(listen, _Tunnel)
        self.routes, self.login = routes, login
        self.tunnels = []
        self.silent = False  # swallow everything, like a link that has gone dead


class _Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        asked = self.rfile.readline().split()[1].decode()
        headers = list(iter(lambda: self.rfile.readline().strip(), b""))
        login = self.server.login
        if login and not any(line.endswith(base64.b64encode(login.encode())) for line in headers):
            is_wrong = any(b"authorization" in line.lower() for line in headers)
            return self._answer(401 if is_wrong else 407)  # as tinyproxy does
        if asked not in self.server.routes:
            return self._answer(403)
        try:
            far = socket.create_connection(self.server.routes[asked], timeout=5)
        except OSError:
            return self._answer(502)
        self.server.tunnels.append(asked)
        self._answer(200)
        with far, suppress(OSError):
            return self._relay({self.connection: far, far: self.connection})

    def _answer(self, status):
        self.wfile.write(b"HTTP/1.1 %d Answer\r\n\r\n" % status)

    def _relay(self, other_end):
        while other_end:
            for end in select.select(list(other_end), [], [])[0]:
                data = end.recv(1 << 16)
                if self.server.silent:
                    if not data:
                        del other_end[end]
                elif data:
                    other_end[end].sendall(data)
                else:
                    return


@contextmanager
def proxying(routes, login=None):
    with Proxy(("127.0.0.1", 0), routes, login) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        proxy.address = f"127.0.0.1:{proxy.server_address[1]}"
        try:
            yield proxy
        finally:
            proxy.shutdown()


def _split(address):
    host, port = address.rsplit(":", 1)
    return host, int(port)


if __name__ == "__main__":
    name, address = sys.argv[2].split("=")
    Proxy(_split(sys.argv[1]), {name: _split(address)}).serve_forever()
