"""A server in a process of its own, so that it can be killed.

Each line on standard input sets a node: its name, value and quality. Each is answered by a line.
"""

import asyncio
import sys
from pathlib import Path

from asyncua import Server, ua
from asyncua.crypto.permission_rules import User, UserRole


class Users:
    def get_user(self, _, username=None, password=None, **_certificate):
        return User(UserRole.User) if (username, password) == ("crew", "hunter2") else None


async def serve(port, certificates=None):
    server = Server(user_manager=Users() if certificates else None)
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{port}")
    kinds = ua.SecurityPolicyType
    server.set_security_policy([kinds.NoSecurity])
    if certificates:
        await server.set_application_uri("urn:test:server")
        await server.load_certificate(Path(certificates, "server.pem"))
        await server.load_private_key(Path(certificates, "server.key"), format="pem")
        server.set_security_policy([kinds.Basic256Sha256_SignAndEncrypt, kinds.Basic256Sha256_Sign])
    space, nodes = await server.register_namespace("urn:tbm"), {}
    async with server:
        while line := await asyncio.to_thread(sys.stdin.readline):
            name, value, quality = line.split()
            if name == "subscriptions":
                service = server.iserver.subscription_service
                await service.delete_subscriptions(list(service.subscriptions))
            else:
                if name not in nodes:
                    node = ua.NodeId(name, space)
                    nodes[name] = await server.nodes.objects.add_variable(node, name, float(value))
                status = ua.StatusCode(getattr(ua.StatusCodes, quality))
                await nodes[name].write_value(ua.DataValue(ua.Variant(float(value)), status))
            print(flush=True)


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
