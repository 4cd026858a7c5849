"""What the tests of a fleet under faults share."""

import socket
import subprocess
import threading
import time
from contextlib import suppress

import psutil
import redis

from agypool_worker.guard import TAG
from support.environment import alive, free_port, program, until

CLAUDE = "claude-sonnet-4-6"
ANSWER = "Simulated answer to: "


def outcomes(job):
    return [attempt.outcome for attempt in job.attempts]


def why(handle):
    waiting = handle.get().waiting
    return waiting and waiting.reason


def waits(handle, reason):
    """The job's or batch's `waiting`, once it has this reason."""
    return until(lambda: (waiting := handle.get().waiting) and waiting.reason == reason and waiting)


def in_conversation(handle, attempt=1):
    """The job, once this attempt runs and its conversation is saved."""

    def begun():
        job = handle.get()
        return job.state == "running" and len(job.attempts) == attempt and job.conversation_id and job

    return until(begun)


def succeeded(pool, batch, timeout=120):
    batch.wait(timeout)
    jobs = list(pool.jobs(batch=batch.id))
    assert [job.error for job in jobs if job.state != "succeeded"] == []
    return jobs


def survivors(environment):
    """The simulator's processes and their children that are still there."""

    def same(entry):  # a pid may have been given out again
        with suppress(psutil.Error):
            return alive(entry["pid"]) and psutil.Process(entry["pid"]).create_time() < entry["time"] + 2

    return [entry["pid"] for entry in environment.launches() + environment.log("child") if same(entry)]


def engine_processes(environment):
    """Whatever the rig's workers have started on either engine, by the tag that it carries."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            env = process.environ()
            if TAG in env and env.get("AGY_SIM_STATE") == str(environment.folder / "account") and alive(process.pid):
                found.append(process)
    return found


def folders(home):
    """Workspaces, and the private folders of attempts."""
    return [*home.glob("work/*/*"), *home.glob("attempts/*/*/*")]


def logged(worker, event):
    return until(lambda: worker.log.read_text().count(event))


def seconds_until(condition):
    began = time.monotonic()
    until(condition)
    return time.monotonic() - began


def stop(worker):
    worker.terminate()
    assert worker.wait(40) == 0, worker.log.read_text()


class Proxy:
    """A loopback link to a server, which can stall. Stalled bytes arrive late, as after a partition."""

    def __init__(self, server):
        self._target = ("127.0.0.1", server.port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        self.requests, self.replies = threading.Event(), threading.Event()
        self.cut_after, self.cuts = None, 0
        """The link breaks once, after a request with these bytes has gone through."""
        self.heal()
        threading.Thread(target=self._accept, daemon=True).start()

    def stall(self):
        self.requests.clear()
        self.replies.clear()

    def heal(self):
        self.requests.set()
        self.replies.set()

    def close(self):
        self.heal()
        for it in self._sockets:
            with suppress(OSError):
                it.shutdown(socket.SHUT_RDWR)
            it.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.create_connection(self._target)
                self._sockets += [near, far]
                for way in ((near, far, self.requests), (far, near, self.replies)):
                    threading.Thread(target=self._carry, args=way, daemon=True).start()

    def _carry(self, source, sink, flowing):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := source.recv(1 << 16):
                flowing.wait()
                if self.cut_after and self.cut_after in chunk:
                    self.cut_after, self.cuts = None, self.cuts + 1
                    source.shutdown(socket.SHUT_RDWR)
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_WR)


class Sentinels:
    """A primary, a replica and one Sentinel, which the rig's commands then use."""

    def __init__(self, environment, down_after):
        quick = ("--repl-diskless-sync-delay", 0, "--replica-announce-ip", "127.0.0.1")
        self.primary, self.replica = environment.start_server(*quick), environment.start_server(*quick)
        self.replica.client.replicaof("127.0.0.1", self.primary.port)
        self.replica.client.config_rewrite()
        until(self.in_step)
        port, config = free_port(), environment.folder / "sentinel.conf"
        config.write_text(
            f"port {port}\nbind 127.0.0.1\nlogfile sentinel.log\n"
            f"sentinel monitor pool 127.0.0.1 {self.primary.port} 1\n"
            f"sentinel down-after-milliseconds pool {int(down_after * 1000)}\nsentinel failover-timeout pool 5000\n"
        )
        command = [program("valkey-server", "redis-server"), config, "--sentinel"]
        process = subprocess.Popen(command, cwd=environment.folder, env={"LC_ALL": "C"})
        process.log = environment.folder / "sentinel.log"
        environment.processes.append(process)
        self.client = redis.Redis(host="127.0.0.1", port=port, protocol=2)
        until(self._knows_replica)
        environment.setenv(AGYPOOL_REDIS_URL=f"redis+sentinel://127.0.0.1:{port}/pool")

    def in_step(self):
        return self.primary.client.info("replication").get("slave0", {}).get("state") == "online"

    def await_failover(self):
        until(lambda: self.client.sentinel_master("pool")["port"] == self.replica.port, 60)
        self.primary, self.replica = self.replica, self.primary

    def _knows_replica(self):
        with suppress(redis.RedisError):
            return any(it["master-link-status"] == "ok" for it in self.client.sentinel_slaves("pool"))
