"""A real S3 server for tests: SeaweedFS, on loopback alone and with its telemetry off."""

import json
import socket
import subprocess
from contextlib import ExitStack, suppress

from support.environment import program, until

_KEY, _SECRET = "test-key", "test-secret"


def _free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def use_s3(environment):
    """Start the server, and make a bucket of it the rig's file store."""
    weed, folder = program("weed"), environment.folder / "seaweed"
    folder.mkdir()
    user = {"name": "test", "credentials": [{"accessKey": _KEY, "secretKey": _SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, _free_ports(len(names)), strict=True))
    options = ports | {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.telemetry": "false", "dir": "."}
    options |= {"s3": "true", "s3.config": "s3.json", "s3.port.iceberg": 0, "master.volumeSizeLimitMB": 8}
    options |= {"filer.localSocket": "filer.sock", "s3.localSocket": "s3.sock", "volume.max": 32}
    options |= {"volume.minFreeSpace": 0}
    log = folder / "weed.log"
    with log.open("wb") as output:
        command = [weed, "server", *(f"-{name}={value}" for name, value in options.items())]
        server = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output, env={"HOME": str(folder)})
    server.log = log
    environment.processes.append(server)
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    environment.setenv(
        AGYPOOL_FILES_URL="s3://pool/files",
        AWS_ENDPOINT_URL=endpoint,
        AWS_ACCESS_KEY_ID=_KEY,
        AWS_SECRET_ACCESS_KEY=_SECRET,
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=folder / "none",
        AWS_SHARED_CREDENTIALS_FILE=folder / "none",
        NO_PROXY="127.0.0.1",
        no_proxy="127.0.0.1",
    )

    def listens():
        assert server.poll() is None, log.read_text()[-2000:]
        with suppress(OSError), socket.create_connection(("127.0.0.1", ports["s3.port"])):
            return True

    until(listens, 90)
    import s3fs

    s3fs.S3FileSystem.clear_instance_cache()
    s3 = s3fs.S3FileSystem(endpoint_url=endpoint, key=_KEY, secret=_SECRET, skip_instance_cache=True)
    s3.mkdir("pool")
    s3.pipe_file("pool/ready", bytes(5000))
    return s3
