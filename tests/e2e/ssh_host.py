"""A real SSH server on loopback, and the settings that lead OpenSSH's client to it and nowhere else."""

import asyncio
import os
import shutil
import threading
from subprocess import PIPE

import asyncssh


class SshHost:
    """Runs each command in a shell with a bare environment, as sshd would, after a chatty login script."""

    def __init__(self, folder, home):
        self.logins = 0
        self.remote_environment = {"HOME": str(home), "PATH": os.defpath}
        self._connections = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        host_key, user_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
        self._server = asyncio.run_coroutine_threadsafe(self._listen(host_key, user_key), self._loop).result()

        user_key.write_private_key(folder / "id")
        (folder / "id").chmod(0o600)
        (folder / "known").write_bytes(b"node " + host_key.export_public_key())
        (folder / "config").write_text(
            f"Host stranger\n IdentityFile none\nHost node\n IdentityFile {folder}/id\n"
            f"Host *\n HostName 127.0.0.1\n Port {self._server.get_port()}\n HostKeyAlias node\n"
            f" UserKnownHostsFile {folder}/known\n BatchMode yes\n IdentitiesOnly yes\n IdentityAgent none\n"
        )
        (folder / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/config "$@"\n')
        (folder / "ssh").chmod(0o700)
        self.environment = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}

    async def _listen(self, host_key, user_key):
        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_host_keys=[host_key],
            authorized_client_keys=asyncssh.import_authorized_keys(user_key.export_public_key().decode()),
            acceptor=self._connections.append,
            process_factory=self._run,
            encoding=None,
        )

    async def _run(self, session):
        self.logins += 1
        child = await asyncio.create_subprocess_shell(
            "echo Welcome; " + session.command,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env=self.remote_environment,
        )

        async def copy(reader, writer):
            try:
                while data := await reader.read(1 << 16):
                    writer.write(data)
                    await writer.drain()
            except (OSError, asyncssh.Error):
                pass
            child.stdin.close()

        feeding = asyncio.create_task(copy(session.stdin, child.stdin))
        await asyncio.gather(copy(child.stdout, session.stdout), session_errors(child, session))
        session.exit(await child.wait())
        feeding.cancel()

    def cut_links(self):
        for connection in self._connections:
            self._loop.call_soon_threadsafe(connection.abort)

    def close(self):
        self.cut_links()
        self._loop.call_soon_threadsafe(self._server.close)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()


async def session_errors(child, session):
    if text := await child.stderr.read():
        session.stderr.write(text)
