"""Serves moto one request at a time, mends where it differs from AWS, and records each call.

It is Python so that it can run in moto's process. Usage: moto_front.py PORT
"""

import base64
import functools
import gc
import io
import json
import math
import os
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from moto import backends
from moto.core import responses
from moto.core.exceptions import JsonRESTError
from moto.secretsmanager.models import SecretsManagerBackend
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.wrappers import Request, Response

sys.dont_write_bytecode = True
sys.path.append(os.path.dirname(__file__))
import moto_stacks

SECRET_NAME = re.compile(r"[A-Za-z0-9/_+=.@-]{1,512}")
TAG_TEXT = re.compile(r"[\w +=.:/@-]*")
PRINCIPAL = re.compile(r"\*|\d{12}|arn:aws[\w-]*:(iam|sts)::\d{12}:[^*\s]+")
SCOPE = re.compile(r"Credential=([^/]+)/\d+/([^/]+)/([^/]+)/")
EKS_CLUSTER = re.compile(r"/clusters/([^/]+)")


def require(condition, error, message):
    if not condition:
        raise JsonRESTError(error, message)


def mend(method, name=None):
    """Puts a function in place of the Secrets Manager method of the same name, which it is handed first."""
    name = name or method.__name__
    original = getattr(SecretsManagerBackend, name)
    setattr(SecretsManagerBackend, name, lambda *args, **named: method(original, *args, **named))


def require_not_deleted(backend, secret_id):
    secret = backend.secrets.get(secret_id)
    require(not (secret and secret.is_deleted()), "InvalidRequestException", "The secret is marked for deletion.")
    return secret


def unless_deleted(original, backend, secret_id, *args, **named):
    require_not_deleted(backend, secret_id)
    return original(backend, secret_id, *args, **named)


for write in ("tag_resource", "untag_resource", "put_resource_policy", "replicate_secret_to_regions"):
    mend(unless_deleted, write)


@mend
def create_secret(original, backend, name, **named):
    # A lookup that misses scans every secret, which this test of the plain name avoids.
    if dict.__contains__(backend.secrets, name):
        require_not_deleted(backend, name)
    return original(backend, name, **named)


@mend
def put_secret_value(original, backend, secret_id, **named):
    secret = require_not_deleted(backend, secret_id)
    if used := secret and secret.versions.get(named["client_request_token"]):
        same = all((used.get(kind) or None) == (named[kind] or None) for kind in ("secret_string", "secret_binary"))
        require(same, "ResourceExistsException", "That ClientRequestToken is in use for another value.")
    return original(backend, secret_id, **named)


@mend
def update_secret_version_stage(original, backend, secret_id, version_stage, remove_from_version_id, move_to_version_id):
    secret = require_not_deleted(backend, secret_id)
    if secret and move_to_version_id:
        # moto would find this out only after taking the label off its holder.
        require(move_to_version_id in secret.versions, "InvalidParameterException", "There is no such version.")
    result = original(backend, secret_id, version_stage, remove_from_version_id, move_to_version_id)
    if version_stage == "AWSCURRENT":
        secret.set_default_version_id(move_to_version_id)
    return result


def listed(value):
    return value if isinstance(value, list) else [value]


def check_policy(text, block_public):
    malformed = "MalformedPolicyDocumentException"
    require(len(text) <= 20480, "ValidationException", "The policy is over 20480 characters.")
    try:
        statements = listed(json.loads(text)["Statement"])
        require(statements, malformed, "The policy has no statement.")
        for statement in statements:
            principal = statement.get("Principal") or statement["NotPrincipal"]
            names = ["*"] if principal == "*" else listed(principal.get("AWS", []))
            require(all(map(PRINCIPAL.fullmatch, names)), malformed, "The policy contains an unsupported principal.")
            public = statement["Effect"] == "Allow" and "*" in names and "Condition" not in statement
            require(not (public and block_public), "PublicPolicyException", "The policy grants broad access.")
    except (ValueError, KeyError, TypeError, AttributeError):
        raise JsonRESTError(malformed, "The policy contains a syntax error.") from None


def check_secrets_call(action, given):
    value = given.get("SecretString", "").encode() or base64.b64decode(given.get("SecretBinary", ""))
    if "SecretString" in given or "SecretBinary" in given:
        require(0 < len(value) <= 65536, "ValidationException", "A value must have 1 to 65536 bytes.")
    if action == "CreateSecret":
        require(SECRET_NAME.fullmatch(given["Name"]), "ValidationException", "Invalid name.")
    if action == "PutResourcePolicy":
        check_policy(given["ResourcePolicy"], given.get("BlockPublicPolicy"))
    tags = given.get("Tags", [])
    require(len(tags) <= 50, "InvalidParameterException", "A secret can have 50 tags.")
    for tag in tags:
        key, text = tag["Key"], tag.get("Value", "")
        valid = 0 < len(key) <= 128 and len(text) <= 256 and TAG_TEXT.fullmatch(key + text)
        require(valid and not key.lower().startswith("aws:"), "InvalidParameterException", "Invalid tag.")


def check_table_call(given):
    numbers = [value["N"] for value in given.get("Item", {}).values() if "N" in value]
    require(all(math.isfinite(float(number)) for number in numbers), "ValidationException", "Not a numeric value.")


def describe_call(request):
    scope = SCOPE.search(request.headers.get("Authorization") or unquote(request.query_string.decode()))
    key, region, service = scope.groups() if scope else ("", "", "")
    target = request.headers.get("X-Amz-Target")
    parameters = json.loads(request.get_data() or "{}") if target else request.values.to_dict()
    action = target.split(".")[-1] if target else parameters.get("Action", f"{request.method} {request.path}")
    if service == "eks" and request.method == "GET":
        if named := EKS_CLUSTER.fullmatch(request.path):
            action, parameters = "DescribeCluster", {"name": named[1]}
        elif request.path == "/clusters":
            action = "ListClusters"
    if service == "lambda" and request.path.rstrip("/").endswith("/account-settings"):
        action = "GetAccountSettings"
    return {"service": service, "action": action, "region": region, "accessKeyId": key, "parameters": parameters}


def json_reply(body, status=200):
    return Response(json.dumps(body), status, content_type="application/x-amz-json-1.1")


class Front:
    def __init__(self):
        self.moto = DomainDispatcherApplication(create_backend_app)
        self.turn = threading.Lock()
        moto_stacks.install(self.turn)
        self.calls = []
        self.eks_targets = {}
        self.lambda_quotas = {}

    def answer(self, request):
        request.get_data()
        return self.control(request) if request.path.startswith("/_lab/") else self.serve(request)

    def control(self, request):
        if request.path == "/_lab/calls":
            key = request.args.get("key")
            return json_reply([call for call in self.calls[int(request.args.get("from", 0)) :] if not key or call["accessKeyId"] == key])
        if request.path == "/_lab/runner":
            moto_stacks.runner.update(json.loads(request.get_data()))
            return json_reply({})
        if request.path == "/_lab/lambda-quotas":
            self.lambda_quotas.update(json.loads(request.get_data()))
            return json_reply({})
        target = json.loads(request.get_data())
        if urlsplit(target["server"]).hostname not in ("127.0.0.1", "localhost"):
            return Response("an EKS cluster of the lab must be on loopback", 400)
        self.eks_targets[target["name"]] = target
        return json_reply({})

    def serve(self, request):
        call = describe_call(request)
        given = call["parameters"]
        try:
            if call["service"] == "secretsmanager":
                check_secrets_call(call["action"], given)
            if call["service"] == "dynamodb":
                check_table_call(given)
            if call["action"] == "ReceiveMessage" and given.get("WaitTimeSeconds"):
                reply = self.long_poll(request, given)
            elif call["action"] == "GetAccountSettings":
                # moto lacks this call. A test can give an access key a quota of its own.
                quota = self.lambda_quotas.get(call["accessKeyId"], 1000)
                reply = json_reply({"AccountLimit": {"ConcurrentExecutions": quota, "UnreservedConcurrentExecutions": quota}})
            else:
                reply = self.forward(request, request.get_data())
        except JsonRESTError as error:
            reply = json_reply({"__type": error.error_type, "message": error.message}, 400)
        if call["service"] == "eks" and reply.status_code == 200:
            self.redirect_eks(reply)
        given.pop("SecretString", None)
        given.pop("SecretBinary", None)
        self.calls.append({**call, "status": reply.status_code})
        return reply

    def forward(self, request, body):
        environ = {**request.environ, "wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))}
        with self.turn:
            return Response.from_app(self.moto, environ, buffered=True)

    def long_poll(self, request, given):
        """Waits out of turn, or no message could be sent meanwhile."""
        deadline = time.monotonic() + given["WaitTimeSeconds"]
        while True:
            reply = self.forward(request, json.dumps({**given, "WaitTimeSeconds": 0}).encode())
            if reply.status_code != 200 or json.loads(reply.get_data()).get("Messages") or time.monotonic() > deadline:
                return reply
            time.sleep(0.1)

    def redirect_eks(self, reply):
        """moto makes up an address at AWS, which nothing must ever dial."""
        body = json.loads(reply.get_data() or "{}")
        if cluster := body.get("cluster"):
            cluster.pop("endpoint", None)
            cluster["certificateAuthority"] = {}
            if target := self.eks_targets.get(cluster["name"]):
                cluster["endpoint"] = target["server"]
                cluster["certificateAuthority"]["data"] = base64.b64encode(target["caCert"].encode()).decode()
            reply.set_data(json.dumps(body))


class Connection(BaseHTTPRequestHandler):
    """Stays open between requests, as AWS's do. werkzeug's own server closes each."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    front = Front()

    def respond(self):
        path, _, query = self.path.partition("?")
        headers = {name.upper().replace("-", "_"): value for name, value in self.headers.items()}
        body = self.read_body()
        environ = {
            **{f"HTTP_{name}": value for name, value in headers.items() if name != "TRANSFER_ENCODING"},
            "REQUEST_METHOD": self.command,
            "RAW_URI": self.path,
            "PATH_INFO": unquote(path, "latin-1"),
            "QUERY_STRING": query,
            "CONTENT_TYPE": headers.get("CONTENT_TYPE", ""),
            "CONTENT_LENGTH": str(len(body)),
            "SERVER_NAME": "127.0.0.1",
            "SERVER_PORT": sys.argv[1],
            "wsgi.url_scheme": "http",
            "wsgi.input": io.BytesIO(body),
            "wsgi.errors": sys.stderr,
        }
        reply = self.front.answer(Request(environ))
        head = "".join(f"{name}: {value}\r\n" for name, value in reply.headers if name.lower() != "content-length")
        content = reply.get_data()
        length = reply.content_length or 0 if self.command == "HEAD" else len(content)
        self.wfile.write(f"HTTP/1.1 {reply.status}\r\n{head}Content-Length: {length}\r\n\r\n".encode("latin-1") + content)

    do_DELETE = do_GET = do_HEAD = do_PATCH = do_POST = do_PUT = respond

    def read_body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            chunks.append(chunk)
        return b"".join(chunks)


# moto works both of these out anew for each request, and the collector goes through all that it stores.
MODULES = list(backends.list_of_moto_modules())
backends.list_of_moto_modules = lambda: MODULES
responses.method_names_from_class = functools.cache(responses.method_names_from_class)
gc.set_threshold(100_000)

ThreadingHTTPServer.request_queue_size = 256
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Connection).serve_forever()
