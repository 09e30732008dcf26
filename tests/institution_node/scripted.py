"""A coordinator that plays a script, over real TLS."""

from concurrent.futures import ThreadPoolExecutor

import grpc

from flpadpm_proto import federation_pb2_grpc
from flpadpm_proto.federation_pb2 import Notice, Round, ToNode
from privacy.trust import tls
from privacy.trust.certificate import Role
from privacy.trust.identity import Identity
from privacy.trust.membership import Membership
from tests.coordinator.federation import START


def ask(number, attempt, shared=None):
    shared = START.tobytes() if shared is None else shared
    return ToNode(round=Round(number=number, attempt=attempt, shared=shared))


class Scripted(federation_pb2_grpc.FederationServicer):
    """Plays one script on each connection, and notes the kinds of what it hears on each."""

    def __init__(self, folder):
        self.membership = Membership(folder)
        self.identity = Identity.generate("coordinator", Role.COORDINATOR)
        self.node = Identity.generate("a", Role.MEMBER)
        self.membership.enrol(self.identity.certificate)
        self.membership.enrol(self.node.certificate)
        self.server = grpc.server(ThreadPoolExecutor(4))
        federation_pb2_grpc.add_FederationServicer_to_server(self, self.server)
        self.heard, self.refusal, self.offered = [], None, ["r"]

    def listen(self, *scripts, identity=None):
        self.scripts = list(scripts)
        credentials = tls.server_credentials(identity or self.identity, self.membership)
        port = self.server.add_secure_port("127.0.0.1:0", credentials)
        self.server.start()
        return {
            "address": f"127.0.0.1:{port}",
            "identity": self.node,
            "membership": self.membership,
        }

    def Announce(self, request, context):
        return Notice(run_ids=self.offered)

    def Attend(self, requests, context):
        self.heard.append(heard := [])
        next(requests)
        for message in self.scripts.pop(0):
            yield message
            if (reply := next(requests, None)) is None:
                return
            heard.append(reply.WhichOneof("kind"))
            self.refusal = reply.refusal
