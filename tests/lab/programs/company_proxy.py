"""A proxy that asks for a login, and behind which there is only mirror.example.com. Takes FOLDER, PEM and LOGIN."""

import base64
import ssl
import sys
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

folder, pem, login = sys.argv[1:]
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(pem)
mirror = partial(SimpleHTTPRequestHandler, directory=folder)


class Proxy(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        if self.headers["Proxy-Authorization"] != f"Basic {base64.b64encode(login.encode()).decode()}":
            self.send_error(407)
        elif self.path != "mirror.example.com:443":
            self.send_error(403)
        else:
            self.send_response(200)
            self.end_headers()
            with tls.wrap_socket(self.connection, server_side=True) as tunnel:
                mirror(tunnel, self.client_address, self.server)


ThreadingHTTPServer(("198.51.100.254", 3128), Proxy).serve_forever()
