"""The SDK's server on a loopback port, with an OAuth provider in front if wanted."""

import socket
import threading
import time
from urllib.parse import urlencode

import httpx2
import uvicorn
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from tests.extend.mcp.sdk_server import build


class Web:
    def __init__(self, *, oauth=False, sse=False, legacy=False, port=0):
        self._socket = socket.create_server(("127.0.0.1", port))
        self.port = self._socket.getsockname()[1]
        self.origin = f"http://127.0.0.1:{self.port}"
        self.url = self.origin + ("/sse" if sse else "/mcp")
        self.provider = Provider(self.origin, self.url) if oauth else None
        self.status = None  # set it to refuse everything
        self._legacy = legacy
        self._app = build().sse_app() if sse else build().streamable_http_app()
        config = uvicorn.Config(
            self._serve,
            interface="asgi3",
            log_config=None,
            log_level="critical",
            ws="none",
            timeout_graceful_shutdown=0,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],))
        self._thread.start()
        while not self._server.started and self._thread.is_alive():
            time.sleep(0.01)

    def stop(self):
        self._server.should_exit = True
        self._thread.join()

    async def _serve(self, scope, receive, send):
        response = None
        if scope["type"] == "http":
            response = await self._intercept(Request(scope, receive))
        await (response or self._app)(scope, receive, send)

    async def _intercept(self, request):
        if self.status:
            return Response(status_code=self.status)
        if self._legacy and request.headers.get("mcp-method") == "server/discover":
            return Response(status_code=400)
        return await self.provider.intercept(request) if self.provider else None


class Provider:
    """Says yes to every login at once."""

    def __init__(self, origin, resource):
        self._origin = origin
        self._resource = resource
        self.registers = True
        self.declines = False
        self.call_scope = "read"  # what a tool call needs
        self.scopes = {}  # by valid access token
        self.grants = []  # the forms that were exchanged for tokens
        self._asked = ""

    async def intercept(self, request):
        path = request.url.path
        if path.startswith("/.well-known/oauth-protected-resource"):
            issuers = {"authorization_servers": [self._origin]}
            return JSONResponse({"resource": self._resource, **issuers})
        if path.startswith("/.well-known/"):
            return JSONResponse(self._metadata())
        if path == "/register":
            return JSONResponse({**await request.json(), "client_id": "new"}, 201)
        if path == "/authorize":
            return self._authorize(request.query_params)
        if path == "/token":
            return self._token(dict(await request.form()))
        return self._guard(request.headers)

    def _metadata(self):
        metadata = {
            "issuer": self._origin,
            "authorization_endpoint": self._origin + "/authorize",
            "token_endpoint": self._origin + "/token",
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
        }
        if self.registers:
            metadata["registration_endpoint"] = self._origin + "/register"
        return metadata

    def _authorize(self, query):
        self._asked = query.get("scope", "")
        answer = {"error": "access_denied"} if self.declines else {"code": "yes"}
        answer["state"] = query["state"]
        return RedirectResponse(f"{query['redirect_uri']}?{urlencode(answer)}", 302)

    def _token(self, form):
        self.grants.append(form)
        token = f"access-{len(self.grants)}-k3Jq8ZpW1xVb"
        self.scopes[token] = self._asked.split()
        return JSONResponse(
            {
                "access_token": token,
                "token_type": "Bearer",
                "expires_in": 3600,
                "refresh_token": f"refresh-{len(self.grants)}",
            }
        )

    def _guard(self, headers):
        token = headers.get("authorization", "").removeprefix("Bearer ")
        if token not in self.scopes:
            return Response(None, 401, {"WWW-Authenticate": 'Bearer scope="read"'})
        is_call = headers.get("mcp-method") == "tools/call"
        if is_call and self.call_scope not in self.scopes[token]:
            challenge = f'Bearer error="insufficient_scope", scope="{self.call_scope}"'
            return Response(None, 403, {"WWW-Authenticate": challenge})
        return None


async def browse(url):
    """Stands in for the user's browser."""
    async with httpx2.AsyncClient(follow_redirects=True) as browser:
        await browser.get(url)
